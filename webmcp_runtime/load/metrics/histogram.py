"""Percentiles in bounded memory."""

import math

import msgspec
from ddsketch.mapping import LogarithmicMapping

# The bins are those of a DDSketch. They are stored sparsely in a struct, so that a histogram can be
# encoded as JSON and merged after decoding.
_BIN_MAPPING = LogarithmicMapping(0.005)
_MIN_DURATION_MS = 0.001
_MAX_DURATION_MS = 1e8


class Histogram(msgspec.Struct):
    """Durations in milliseconds, with a relative error of 0.5%, in at most about 2,500 bins."""

    count: int = 0
    total: float = 0.0
    max: float = 0.0
    bins: dict[int, int] = {}

    def add(self, duration_ms: float, bin_key: int | None = None) -> int:
        """Add a sample and return its bin key. Passing that key to another histogram avoids a logarithm."""
        if bin_key is None:
            bin_key = _BIN_MAPPING.key(min(max(duration_ms, _MIN_DURATION_MS), _MAX_DURATION_MS))
        self.bins[bin_key] = self.bins.get(bin_key, 0) + 1
        self.count += 1
        self.total += duration_ms
        if duration_ms > self.max:
            self.max = duration_ms
        return bin_key

    def merge(self, other: Histogram) -> None:
        merge_counts(self.bins, other.bins)
        self.count += other.count
        self.total += other.total
        self.max = max(self.max, other.max)

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None

    def compute_percentile(self, percent: float) -> float | None:
        """Return the nearest-rank percentile in milliseconds, or None if there are no samples."""
        rank = math.ceil(round(self.count * percent / 100, 6))
        if self.count and rank >= self.count:
            return self.max
        for bin_key in sorted(self.bins):
            rank -= self.bins[bin_key]
            if rank <= 0:
                return min(_BIN_MAPPING.value(bin_key), self.max)
        return None


def merge_counts[K](target: dict[K, int], source: dict[K, int]) -> None:
    for key, count in source.items():
        target[key] = target.get(key, 0) + count

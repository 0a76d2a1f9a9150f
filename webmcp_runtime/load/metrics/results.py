"""The raw measurements of a run. Their size is bounded, and the results of two runs can be merged."""

import msgspec

from webmcp_runtime.load.metrics.histogram import Histogram, merge_counts

_MAX_BUCKETS = 120
_MAX_NAMES = 2_000
_MAX_ERROR_CODES = 50
_MAX_EXAMPLES_PER_CODE = 3
_MAX_EXAMPLE_LENGTH = 300
OTHER_KEY = "(other)"


class CallStatistics(msgspec.Struct):
    """Outcomes and durations of one tool's calls, one journey's iterations or one page's loads."""

    ok: int = 0
    errors: dict[str, int] = {}
    latency: Histogram = msgspec.field(default_factory=Histogram)
    queue: Histogram = msgspec.field(default_factory=Histogram)
    run: Histogram = msgspec.field(default_factory=Histogram)

    @property
    def count(self) -> int:
        return self.latency.count

    def add(self, queue_ms: float, run_ms: float, error_code: str | None) -> int:
        """Add a sample and return the bin key of its latency."""
        if error_code is None:
            self.ok += 1
        else:
            self.errors[error_code] = self.errors.get(error_code, 0) + 1
        self.queue.add(queue_ms)
        self.run.add(run_ms)
        return self.latency.add(queue_ms + run_ms)

    def merge(self, other: CallStatistics) -> None:
        self.ok += other.ok
        merge_counts(self.errors, other.errors)
        self.latency.merge(other.latency)
        self.queue.merge(other.queue)
        self.run.merge(other.run)


class Bucket(msgspec.Struct):
    """One time interval of a run, with the calls that ended in it. ``peaks`` has each gauge's maximum."""

    errors: int = 0
    dropped: int = 0
    latency: Histogram = msgspec.field(default_factory=Histogram)
    peaks: dict[str, float] = {}

    def update_peaks(self, gauges: dict[str, float]) -> None:
        for name, value in gauges.items():
            self.peaks[name] = max(value, self.peaks.get(name, 0))

    def merge(self, other: Bucket) -> None:
        self.errors += other.errors
        self.dropped += other.dropped
        self.latency.merge(other.latency)
        self.update_peaks(other.peaks)


class Timeline(msgspec.Struct):
    """Buckets of ``width`` seconds. The width doubles whenever a run would need more than 120 buckets."""

    width: float = 0.5
    buckets: list[Bucket] = []

    def get_bucket(self, elapsed_seconds: float) -> Bucket:
        while (index := int(elapsed_seconds / self.width)) >= len(self.buckets):
            if len(self.buckets) < _MAX_BUCKETS:
                self.buckets.append(Bucket())
            else:
                self._double_width()
        return self.buckets[index]

    def merge(self, other: Timeline) -> None:
        while self.width < other.width:
            self._double_width()
        for index, bucket in enumerate(other.buckets):
            self.get_bucket(index * other.width).merge(bucket)

    def _double_width(self) -> None:
        for first, second in zip(self.buckets[::2], self.buckets[1::2], strict=False):
            first.merge(second)
        self.buckets = self.buckets[::2]
        self.width *= 2


class Results(msgspec.Struct):
    """The measurements of one run, or of several concurrent runs after merging.

    Attributes:
        seconds: The planned duration, or the time until the last iteration started if that is longer.
        nodes: In a cluster, the calls of each node's sessions.
        dropped: The number of iterations that were scheduled and never started.
        waited: The number of iterations that were queued because no user was idle.
        unmeasured_calls: The number of calls in setup and warm-up, which no other field includes.
        readings: The number of CPU usage samples.
        strained: For each resource, the number of samples in which it was saturated.
    """

    seconds: float = 0.0
    tools: dict[str, CallStatistics] = {}
    journeys: dict[str, CallStatistics] = {}
    pages: dict[str, CallStatistics] = {}
    nodes: dict[str, CallStatistics] = {}
    dropped: int = 0
    waited: int = 0
    unmeasured_calls: int = 0
    examples: dict[str, list[str]] = {}
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    readings: int = 0
    strained: dict[str, int] = {}

    def record_error(self, code: str, message: str) -> str:
        """Store ``message`` as an example, and return the code to count the error under.

        A site can define any number of codes, so those beyond the limit are counted as `OTHER_KEY`.
        """
        if code not in self.examples and len(self.examples) >= _MAX_ERROR_CODES:
            code = OTHER_KEY
        examples = self.examples.setdefault(code, [])
        example = message[:_MAX_EXAMPLE_LENGTH]
        if len(examples) < _MAX_EXAMPLES_PER_CODE and example not in examples:
            examples.append(example)
        return code

    def merge(self, other: Results) -> None:
        """Add the measurements of a concurrent run to these results, in place.

        Args:
            other: The ``raw`` field of the other run's report. It is not modified.
        """
        self.seconds = max(self.seconds, other.seconds)
        for field in ("tools", "journeys", "pages", "nodes"):
            for name, statistics in getattr(other, field).items():
                get_statistics(getattr(self, field), name).merge(statistics)
        self.dropped += other.dropped
        self.waited += other.waited
        self.unmeasured_calls += other.unmeasured_calls
        for code, examples in other.examples.items():
            for example in examples:
                self.record_error(code, example)
        self.timeline.merge(other.timeline)
        self.readings += other.readings
        merge_counts(self.strained, other.strained)


type StatisticsByName = dict[str, CallStatistics]


def get_statistics(by_name: StatisticsByName, name: str) -> CallStatistics:
    """Return the entry for ``name``, creating it if needed. Names beyond the limit share `OTHER_KEY`."""
    return by_name.get(name) or by_name.setdefault(
        name if len(by_name) < _MAX_NAMES else OTHER_KEY, CallStatistics()
    )


def sum_statistics(by_name: StatisticsByName) -> CallStatistics:
    total = CallStatistics()
    for statistics in by_name.values():
        total.merge(statistics)
    return total

"""The load level over time: a piecewise linear arrival rate or number of users."""

import math
from collections.abc import Iterator
from random import Random

from webmcp_runtime.load.scenario.model import Load
from webmcp_runtime.load.units import format_number, parse_duration

_DEFAULT_DURATION_SECONDS = 10.0


class LoadProfile:
    """The ramps of a valid `Load`. Offsets are in seconds from the start of the warm-up."""

    def __init__(self, load: Load) -> None:
        self.is_open_model = is_open_model(load)
        self.warmup_seconds = parse_duration(load.warmup)
        level = float((load.rate or 0) if self.is_open_model else load.users)
        # Each ramp is (duration in seconds, start level, end level).
        self._ramps = [(self.warmup_seconds, level, level)]
        for stage in load.stages:
            target = float((stage.rate if self.is_open_model else stage.users) or 0)
            self._ramps.append((parse_duration(stage.duration), level, target))
            level = target
        if not load.stages:
            self._ramps.append((parse_duration(load.duration or _DEFAULT_DURATION_SECONDS), level, level))
        self.total_seconds = sum(duration for duration, _, _ in self._ramps)
        self.measured_seconds = self.total_seconds - self.warmup_seconds
        self.peak_level = max(level for _, _, level in self._ramps)

    def describe_level(self) -> str:
        amount = format_number(self.peak_level)
        if any(format_number(level) != amount for _, _, level in self._ramps):
            amount = f"A ramp of up to {amount}"
        unit = "user" if self.peak_level == 1 else "users"
        if self.is_open_model:
            unit = "arrivals a second"
        return f"{amount} {unit} for {format_number(self.measured_seconds)} s"

    def iter_arrival_offsets(self, random: Random | None) -> Iterator[float]:
        """Yield the offset of each arrival: where the integral of the rate reaches the arrival's index.

        With ``random``, the integral advances by exponential steps, which gives a Poisson process.
        """
        ramp_offset = 0.0
        area = 0.0 if random is None else random.expovariate(1)
        for duration, start_rate, end_rate in self._ramps:
            ramp_area = duration * (start_rate + end_rate) / 2
            while area < ramp_area - 1e-9:
                rate = math.sqrt(max(0, start_rate**2 + 2 * area * (end_rate - start_rate) / duration))
                yield ramp_offset + (2 * area / (start_rate + rate) if area > 0 else 0)
                area += 1 if random is None else random.expovariate(1)
            ramp_offset += duration
            area -= ramp_area

    def iter_active_intervals(self, user_number: int) -> Iterator[tuple[float, float]]:
        """Yield the start and end offset of each interval whose rounded level is at least ``user_number``."""
        ramp_offset, level = 0.0, user_number - 0.5
        for duration, start_level, end_level in self._ramps:
            if duration and max(start_level, end_level) > level:
                start, end = ramp_offset, ramp_offset + duration
                if min(start_level, end_level) <= level:
                    crossing = start + duration * (level - start_level) / (end_level - start_level)
                    start, end = (crossing, end) if end_level > level else (start, crossing)
                yield start, end
            ramp_offset += duration


def is_open_model(load: Load) -> bool:
    """Return whether iterations start at an arrival rate, independently of the site's response time."""
    has_rate_stage = any(stage.rate is not None for stage in load.stages)
    return load.rate is not None or load.search is not None or has_rate_stage

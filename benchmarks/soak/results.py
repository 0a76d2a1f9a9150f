"""The results of a soak test. Each action takes one byte, so that this record does not look like a leak."""

from collections import Counter
from enum import IntEnum

_MAX_EXAMPLES_PER_KIND = 5


class ReportedStatus(IntEnum):
    """What the runtime reported about an action, which is a tool call that sends a request to the backend."""

    MAY_HAVE_RUN = 0
    DID_NOT_RUN = 1
    RAN = 2
    NAVIGATED = 3  # The tool started a navigation, which a fault can still abort.


class SoakResults:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.violation_counts: Counter[str] = Counter()
        self.action_statuses = bytearray()  # The `ReportedStatus` of each action, indexed by its id.

    def check_condition(self, condition: object, violation: str, details: object = "") -> None:
        """Count `violation` if `condition` is false, and print its first occurrences."""
        if not condition:
            self.violation_counts[violation] += 1
            if self.violation_counts[violation] <= _MAX_EXAMPLES_PER_KIND:
                print(f"VIOLATION: {violation}: {details!r:.400}", flush=True)

    def allocate_action_id(self) -> int:
        self.action_statuses.append(ReportedStatus.MAY_HAVE_RUN)
        return len(self.action_statuses) - 1

    def check_request_log(self, action_ids: list[int], wrong_cookie_ids: list[int]) -> None:
        """Compare each reported status with the `action_ids` that the backend received."""
        request_counts = Counter(action_ids)
        self.check_condition(not wrong_cookie_ids, "actions lacked their user's cookie", wrong_cookie_ids)
        for id, status in enumerate(map(ReportedStatus, self.action_statuses)):
            self.check_condition(request_counts[id] <= 1, "an action ran twice", (id, status))
            if request_counts[id]:
                self.check_condition(status is not ReportedStatus.DID_NOT_RUN, "may_have_run was wrong", id)
                self.counts[f"actions: {status.name.lower()}, logged"] += 1
            else:
                self.check_condition(
                    status is not ReportedStatus.RAN, "a success is not in the request log", id
                )
                self.counts[f"actions: {status.name.lower()}, not logged"] += 1

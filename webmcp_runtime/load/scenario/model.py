"""The structs that define a scenario. A scenario file has the same fields."""

from typing import Any, Literal

import msgspec

from webmcp_runtime.load.units import Duration
from webmcp_runtime.model.options import DEFAULT_TIMEOUT


class _ScenarioStruct(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Expect(_ScenarioStruct, frozen=True, kw_only=True):
    """An assertion on a call's result. If it does not hold, the call fails with ``check_failed``.

    Attributes:
        path: The dotted path of the value to test, such as ``items.0.id``. Empty for the whole result.
        exists: If false, the value must be missing or null.
        equals: The value must equal this.
        not_equals: The value must differ from this.
        contains: A list must have this item. The text of any other value must have this substring.
        not_contains: The negation of ``contains``.
        matches: A regular expression that must match somewhere in the value's text.
        min: The inclusive lower bound of a number.
        max: The inclusive upper bound of a number.
    """

    path: str = ""
    exists: bool = True
    equals: Any = msgspec.UNSET
    not_equals: Any = msgspec.UNSET
    contains: Any = msgspec.UNSET
    not_contains: Any = msgspec.UNSET
    matches: str | None = None
    min: float | None = None
    max: float | None = None


class Step(_ScenarioStruct, frozen=True, kw_only=True):
    """One action of a journey. Set exactly one of ``call``, ``navigate`` and ``pause``.

    Attributes:
        call: The name of the tool to call.
        input: The tool's input, with ``${name.path}`` references. By default, generated from its schema.
        frame: ``main`` or an origin, if several frames have a tool with that name.
        submit: Submit a form that lacks ``toolautosubmit``.
        settle: If false, the call ends when the tool returns, without waiting for the page to settle.
        save: The variable that stores the result for later steps.
        expect: Assertions on the result.
        navigate: A URL to load, relative to the scenario's ``url``.
        pause: A think time, or the minimum and maximum of a random think time.
    """

    call: str | None = None
    input: dict[str, Any] | None = None
    frame: str | None = None
    submit: bool = False
    settle: bool = True
    save: str | None = None
    expect: list[Expect] = []
    navigate: str | None = None
    pause: Duration | tuple[Duration, Duration] | None = None


class Journey(_ScenarioStruct, frozen=True, kw_only=True):
    """The actions of a virtual user in one iteration. An iteration ends at its first error.

    Attributes:
        name: The name in reports. By default, the name of ``run`` or the journey's number.
        weight: The relative probability that an iteration selects this journey.
        steps: The steps to run in order.
        run: In Python only, an async function that takes a `User`, instead of ``steps``.
    """

    name: str = ""
    weight: float = 1.0
    steps: list[Step] = []
    run: Any = None


class Data(_ScenarioStruct, frozen=True, kw_only=True):
    """A data file whose rows are available to steps as a variable.

    Attributes:
        file: The path of a CSV or JSON Lines file, relative to the scenario file.
        per: ``journey`` assigns a row to each iteration. ``user`` assigns one to each user for the run.
        order: The order in which iterations receive rows.
        encoding: The file's text encoding.
        decimal: The decimal separator, for ambiguous numbers such as ``1,234``.
    """

    file: str = ""
    per: Literal["journey", "user"] = "journey"
    order: Literal["sequential", "random"] = "sequential"
    encoding: str = "utf-8-sig"
    decimal: Literal[".", ","] | None = None


class Stage(_ScenarioStruct, frozen=True, kw_only=True):
    """A linear ramp from the previous load level. Set either ``rate`` or ``users``.

    Attributes:
        duration: The duration of the ramp.
        rate: The target arrival rate, in iterations per second.
        users: The target number of active users.
    """

    duration: Duration = ""
    rate: float | None = None
    users: int | None = None


class Search(_ScenarioStruct, frozen=True, kw_only=True):
    """A search for the highest arrival rate that meets the thresholds.

    Attributes:
        max_rate: The highest rate to try, in iterations per second.
        precision: The search ends when the remaining interval is this fraction of the best rate.
    """

    max_rate: float = 100_000.0
    precision: float = 0.05


class Load(_ScenarioStruct, frozen=True, kw_only=True):
    """The load profile: an open model if it has an arrival rate or a search, otherwise a closed model.

    Attributes:
        users: The number of virtual users, each with its own session and tab.
        rate: The arrival rate, in iterations per second. Without it, each user iterates continuously.
        duration: The measured duration, 10 seconds by default. It cannot be combined with ``stages``.
        stages: Ramps that start from ``rate`` or ``users``.
        arrivals: The distribution of the intervals between arrivals.
        warmup: The time at the initial load level before measurement starts.
        grace: The time after the end in which queued iterations and further steps can still start.
        backlog: The maximum number of iterations that wait for an idle user. Further ones are dropped.
        search: Search for the highest passing rate, starting at ``rate``, in trials of ``duration``.
    """

    users: int = 1
    rate: float | None = None
    duration: Duration | None = None
    stages: list[Stage] = []
    arrivals: Literal["even", "poisson"] = "even"
    warmup: Duration = 0.0
    grace: Duration = 5.0
    backlog: int = 10_000
    search: Search | None = None


class Scenario(_ScenarioStruct, frozen=True, kw_only=True):
    """A load test. A duration is a number of seconds, or text such as ``250ms`` or ``1m30s``.

    Attributes:
        version: The version of the scenario format.
        url: The page that each user opens first.
        load: The load profile.
        thresholds: Pass/fail criteria, such as ``p95<200ms``.
        setup: Steps that each user runs once before measurement starts.
        journeys: The journeys that iterations select from. By default, one for each read-only tool.
        data: Data files, by variable name.
        storage_state: The path of each user's initial storage state, with ``${name.path}`` references.
        timeout: The timeout of each call and page load.
        seed: The seed for generated inputs and all other random choices.
    """

    version: Literal[1] = 1
    url: str = ""
    load: Load = Load()
    thresholds: list[str] = []
    setup: list[Step] = []
    journeys: list[Journey] = []
    data: dict[str, Data] = {}
    storage_state: str | None = None
    timeout: Duration = DEFAULT_TIMEOUT
    seed: int = 0

"""Support for the scheduler's model tests."""

from contextlib import contextmanager
from unittest.mock import patch

from webmcp_runtime import Limits
from webmcp_runtime.events import EventHub
from webmcp_runtime.model.definition import Definition
from webmcp_runtime.model.signature import compute_signature
from webmcp_runtime.scheduler.core import (
    BATCH_TRANSITIONS,
    JOB_TRANSITIONS,
    Batch,
    CallQueue,
    Job,
    ToolRoute,
)
from webmcp_runtime.scheduler.observer import CallCounts, CallObserver
from webmcp_runtime.scheduler.settling import TabSummary


def create_definition(schema, annotations=None):
    return Definition(*compute_signature("t", None, "t", schema, annotations, False, None), Limits())


def create_observer():
    return CallObserver(CallCounts(), EventHub(100))


class FakeRoute(ToolRoute):
    """A route that is its own lane. It ignores every batch, so a test reports the outcomes itself."""

    def __init__(self, definition, queue=None):
        super().__init__(TabSummary(), queue or CallQueue())
        self.definition = definition
        self.lane = self

    def check_dispatch(self, job):
        return None

    def send_batch(self, batch):
        pass

    def abort_batch(self, batch):
        pass

    def on_batch_aborted(self, batch):
        pass


@contextmanager
def enforce_transitions():
    """Assert that each change to the state of a job or batch is in its transition table."""
    transitions = JOB_TRANSITIONS | BATCH_TRANSITIONS

    def set_attribute(instance, name, value):
        if name == "state" and (previous := getattr(instance, name, value)) is not value:
            assert value in transitions.get(previous, ()), f"{previous} must not change to {value}"
        object.__setattr__(instance, name, value)

    with patch.object(Job, "__setattr__", set_attribute), patch.object(Batch, "__setattr__", set_attribute):
        yield

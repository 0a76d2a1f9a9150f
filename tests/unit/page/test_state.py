"""The transitions of a tab's status."""

from types import SimpleNamespace

import pytest

from webmcp_runtime.events import EventHub
from webmcp_runtime.model.status import TabStatus
from webmcp_runtime.page.state import TabState


@pytest.fixture
async def state():
    return TabState(SimpleNamespace(ordering="tool"), EventHub(1))


async def test_migration_that_starts_during_recovery_takes_effect_after_it(state):
    state.begin_recovery()
    state.set_migrating(True)
    assert state.status is TabStatus.RECOVERING
    state.end_recovery()
    assert state.status is TabStatus.MOVING
    state.set_migrating(False)
    assert state.status is TabStatus.READY


async def test_failure_outlasts_migration_and_recovery_until_cleared(state):
    state.end_recovery("its renderer crashed")
    state.set_migrating(True)
    assert state.is_suspended
    state.begin_recovery()
    state.set_migrating(False)
    state.end_recovery()
    assert (state.status, state.failure_reason) == (TabStatus.FAILED, "its renderer crashed")
    state.clear_failure()
    assert (state.status, state.failure_reason) == (TabStatus.READY, None)

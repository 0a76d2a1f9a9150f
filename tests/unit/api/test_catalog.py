"""`Catalog.update` without tabs."""

import dataclasses

import pytest

from tests.support.defined_tools import (
    define_tool,
)
from webmcp_runtime import (
    Catalog,
    CatalogError,
)
from webmcp_runtime.api.catalog import add_observer, remove_observer


async def test_update_reports_changes_and_is_atomic_on_error():
    catalog = Catalog(
        {
            "key": define_tool(id="same"),
            "b": define_tool(id="text"),
            "c": define_tool(id="removed"),
            "d": define_tool(id="shared"),
        }
    )
    tools = [
        define_tool(id="new"),
        define_tool(id="same", match="/a"),
        define_tool(id="text", description="2"),
        define_tool(id="shared", exposed_to=["https://a.example"]),
    ]
    assert dataclasses.astuple(await catalog.update(tools)) == (
        ["new"],
        ["text", "shared"],
        ["removed"],
        ["same"],
    )
    for invalid, expected_message in [
        ([define_tool(), define_tool()], "repeated: ping"),
        ([print], "got a builtin"),
    ]:
        with pytest.raises(CatalogError, match=expected_message):
            await catalog.update(invalid)
    assert catalog.tools == tools


class RecordingObserver:
    def __init__(self, name, log):
        self._name = name
        self._log = log

    def start_sync(self):
        self._log.append(f"start {self._name}")

    async def finish_sync(self, catalog, deadline):
        self._log.append(f"finish {self._name}")


async def test_update_notifies_local_observer_on_change_and_remote_observer_always():
    catalog, log = Catalog([define_tool()]), []
    local, remote = RecordingObserver("local", log), RecordingObserver("remote", log)
    add_observer(catalog, local)
    add_observer(catalog, remote, is_remote=True)
    await catalog.update([define_tool(description="changed")])
    assert log == ["start local", "start remote", "finish local", "finish remote"]
    log.clear()
    await catalog.update([define_tool(description="changed", execute=print)])
    assert log == ["finish remote"]
    log.clear()
    remove_observer(catalog, remote)
    await catalog.update([])
    assert log == ["start local", "finish local"]

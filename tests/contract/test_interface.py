"""Members of the public API other than calls, on a local runtime and through a service."""

import math

import pytest
import trio

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    direct_only,
    list_tool_names,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import (
    Catalog,
    CatalogError,
    ConfirmationUnavailableError,
    Runtime,
    Script,
    Session,
    StorageStateError,
    Tab,
    define_web_tool,
)

interface = both_interfaces()
pytestmark = direct_only


def define_script_tool(id, **options):
    return define_web_tool(id=id, description="d", execute=Script("() => location.origin"), **options)


async def test_objects_are_instances_of_the_exported_classes(runtime, open_page, interface):
    tab = await open_page()
    assert isinstance(runtime, Runtime) and isinstance(tab.session, Session) and isinstance(tab, Tab)
    assert (runtime.is_local, runtime.tabs, tab.state) == (interface == "local", [tab], "ready")


async def test_catalogs_of_one_tab_keep_their_own_origins(runtime, site):
    url, other_url = site.page(), site.page(origin=site.other_origin)
    tab = await runtime.open_tab(url, catalog=Catalog([define_script_tool("anywhere")], origins=["*"]))
    await tab.add_catalog(Catalog([define_script_tool("there")], origins=[site.other_origin]))
    await tab.add_catalog(here := Catalog([define_script_tool("here")]))
    assert list_tool_names(tab) == ["anywhere", "here"]

    await tab.navigate(other_url)
    await here.update([])
    await here.update([define_script_tool("here")])
    assert [tool.name for tool in await tab.wait_until_settled(quiet=0.1)] == ["anywhere", "there"]


async def test_registered_tool_can_be_removed_and_registered_again(open_page, site):
    tab, tool = await open_page(), define_script_tool("get_origin")
    for _ in range(2):
        handle = await tab.register(tool, context=object())
        assert (await tab.call("get_origin")).value == site.origin
        with pytest.raises(CatalogError, match="already has a defined tool named get_origin"):
            await tab.register(tool)
        await handle.remove()
        assert list_tool_names(tab) == []


async def test_safe_url_skips_a_page_that_a_post_loaded(open_page, site):
    action = site.page()
    tab = await open_page(
        body=f"<form toolname=send tooldescription=d toolautosubmit method=post action={action}>"
    )
    url = tab.url
    await tab.call("send")
    await tab.wait_until_settled(quiet=0)
    assert (tab.url, tab.safe_url) == (action, url)


async def test_decline_returns_the_number_of_waiting_calls(open_page, start_call):
    tab = await open_page(body="<form toolname=send tooldescription=d><button>Send</button></form>")
    assert tab.decline() == 0
    async with tab.events() as events:
        call = await start_call(tab.call, "send")
        call_id = (await wait_for_event(events, "call.waiting")).data["call"]
    assert [tab.decline(call_id + 1), tab.decline(call_id)] == [0, 1]
    assert (await call.wait()).code == "cancelled"
    assert tab.decline() == 0


async def test_drain_waits_for_pending_calls_and_rejects_new_work(runtime, open_page, site, start_call):
    blocked_url = site.page(blocked_by="response")
    tab = await open_page(f'register("load", async () => (await fetch("{blocked_url}")).status)')
    call = await start_call(tab.call, "load")
    await site.wait_for_request("response")
    assert not await runtime.drain(0)
    assert summarize_error(await capture_error(tab.call("load"))) == ("overloaded", False)
    assert summarize_error(await capture_error(runtime.open_session())) == ("overloaded", False)
    site.release("response")
    assert await runtime.drain()
    assert (await call.wait()).value == 200


async def test_infinite_timeout_is_accepted(runtime, site):
    url = site.page('register("echo", input => input)')
    tab = await runtime.open_tab(url, timeout=math.inf)
    await tab.navigate(url, timeout=math.inf)
    await tab.reload(timeout=math.inf)
    await tab.wait_for_tool("echo", timeout=math.inf)
    assert (await tab.call("echo", {"n": 1}, timeout=math.inf)).value == {"n": 1}
    assert [result.value for result in await tab.call_many("echo", [{}], timeout=math.inf)] == [{}]


async def test_call_many_with_one_input_raises_type_error(open_page):
    with pytest.raises(TypeError, match="list of inputs"):
        await (await open_page()).call_many("echo", {"n": 1})


async def test_errors_keep_their_types(runtime, open_page):
    cookie = {"name": "__Host-id", "value": "1", "domain": "127.0.0.1", "path": "/a", "secure": False}
    with pytest.raises(StorageStateError):
        await runtime.open_session(storage_state={"cookies": [cookie], "origins": []})
    tab = await open_page()
    await tab.register(define_script_tool("pay", require_confirmation=True))
    with pytest.raises(ConfirmationUnavailableError):
        await tab.call("pay")


async def test_fan_out_with_zero_concurrency_raises_value_error(runtime):
    with pytest.raises(ValueError, match="concurrency must be at least 1, got 0"):
        async with runtime.fan_out("echo", concurrency=0):
            await trio.lowlevel.checkpoint()

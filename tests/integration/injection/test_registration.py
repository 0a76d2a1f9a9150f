"""Registration of catalogs in pages: updates, routes, origins and name conflicts."""

import json
import re

import msgspec
import pytest
import trio

from tests.support.defined_tools import (
    AGENT_SCRIPT,
    CATALOG_TOML,
    FIELD_VALUES_SCRIPT,
    BlockingHandler,
    Query,
    define_tool,
)
from tests.support.helpers import (
    capture_error,
    direct_only,
    evaluate,
    list_tool_names,
    record_commands,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import (
    Catalog,
    CatalogError,
    Locator,
    Script,
    export_tool,
    follow_catalog_file,
    load_catalog,
)


async def test_defined_tool_is_listed_and_callable_after_reload(open_with_tools):
    class Point(msgspec.Struct):
        x: int

    tool = define_tool(
        execute=lambda input, ctx: Point(input.x + 1), input_schema=Point, title="T", repeatable=True
    )
    tab = await open_with_tools([tool])
    for _ in range(2):
        [listed] = tab.tools()
        assert (listed.signature, listed.kind) == (tool.signature, "defined")
        assert export_tool(listed, "mcp") == export_tool(tool, "mcp")
        assert await evaluate(tab, "listToolNames()") == ["ping"]
        assert await tool.invoke(Point(1), tab=tab) == Point(2)
        assert (await tab.call("ping", {"x": 5})).text == '{"x":6}'
        await tab.reload()


@direct_only
async def test_page_receives_title_schema_and_merged_hints(open_with_tools):
    tool = define_tool(title="T", input_schema=Query, read_only=True, safe_response=False)
    tab = await open_with_tools(tool)
    listed = await evaluate(tab, "document.modelContext.getTools().then(([tool]) => ({...tool, window: 0}))")
    schema = listed["inputSchema"]  # Chromium 150 gives it as text.
    assert (listed["title"], json.loads(schema) if isinstance(schema, str) else schema) == (
        "T",
        tool.json_schema,
    )
    assert {hint for hint, is_set in listed["annotations"].items() if is_set} == {
        "readOnlyHint",
        "untrustedContentHint",
    }
    assert (await tab.call("ping", {"q": "a"})).untrusted


@direct_only
async def test_exposed_to_and_output_schema_are_not_shared_by_digest(open_with_tools):
    unshared_options = {"exposed_to": ["https://a.example"], "output_schema": {"type": "string"}}
    [first], [second] = [
        (await open_with_tools(define_tool(**options))).tools() for options in (unshared_options, {})
    ]
    assert first.digest == second.digest
    assert (first.exposed_to, first.output_schema) == (("https://a.example",), {"type": "string"})
    assert (second.exposed_to, second.output_schema) == ((), None)


async def test_register_adds_one_tool_until_its_handle_is_removed(open_page):
    tab = await open_page(AGENT_SCRIPT)
    handle = await tab.register(define_tool(execute=lambda _, ctx: ctx.context), context="app")
    assert ((await tab.call("ping")).value, await evaluate(tab, "listToolNames()")) == ("app", ["ping"])
    with pytest.raises(CatalogError, match="already has"):
        await tab.register(define_tool())
    await handle.remove()
    assert await evaluate(tab, "listToolNames()") == list_tool_names(tab) == []
    assert (await capture_error(define_tool().invoke(tab=tab, timeout=0.1))).code == "unavailable"


@direct_only
async def test_defined_tool_is_callable_in_page_without_webmcp(runtime, site):
    tab = await runtime.open_tab(
        site.page(origin=f"http://shop.test:{site.port}"), catalog=Catalog([define_tool()])
    )
    assert (await tab.call("ping")).value == "pong"


@direct_only
async def test_update_of_200_tools_in_50_tabs_registers_only_changed_tools(runtime, site, start_call):
    handler = BlockingHandler()

    def define_tools(result="old", changed=None):
        others = [define_tool(f"t{n}", lambda *_: result, "new" if n == changed else "d") for n in range(199)]
        return [*others, define_tool("blocking", handler.execute)]

    catalog = Catalog(define_tools())
    url = site.page(AGENT_SCRIPT + "let changes = 0; document.modelContext.ontoolchange = () => changes++")
    session = await runtime.open_session()
    tabs = [await session.open_tab(url, catalog=catalog) for _ in range(50)]

    async def count_page_changes():
        return [
            await evaluate(
                tab, "listToolNames().then(names => [names.length, changes, changes = 0].slice(0, 2))"
            )
            for tab in tabs
        ]

    assert await count_page_changes() == [[200, 200]] * 50
    assert runtime.statistics().definitions == 200
    running = await start_call(tabs[0].call, "blocking")
    await handler.started.wait()

    sent = record_commands(tabs[0])
    assert (
        len((await catalog.update(define_tools())).unchanged)
        == len((await catalog.update(define_tools("new"))).unchanged)
        == 200
    )
    assert ((await tabs[7].call("t3")).value, sent) == ("new", [])
    assert await count_page_changes() == [[200, 0]] * 50

    assert (await catalog.update(define_tools(changed=5))).replaced == ["t5"]
    # Each page gets one toolchange event for the removal, and one for the addition.
    assert await count_page_changes() == [[200, 2]] * 50
    handler.release.set()
    assert (await running.wait()).value == "released"


@direct_only
@pytest.mark.parametrize(
    "options",
    [
        lambda name: {"target": lambda input: Locator(name=name)},
        lambda name: {"target": Locator(name=re.compile(name))},
        lambda name: {"fields": {"q": f"Field {name}"}},
        lambda name: {"fill": Script(f"({{q}}) => document.getElementById('{name}').value = q")},
    ],
    ids=["function", "pattern", "fields", "fill"],
)
async def test_update_with_same_signature_applies_without_registration(open_with_tools, options):
    catalog = Catalog([define_tool(**options("A"))])
    body = "".join(f"<p><input id={n} name=q aria-label='Field {n}'><button>{n}</button></p>" for n in "AB")
    tab = await open_with_tools(catalog, body)
    await tab.call("ping", {"q": "old"})
    await evaluate(
        tab, "listToolNames().then(() => { document.modelContext.ontoolchange = () => log.push('change') })"
    )
    assert (await catalog.update([define_tool(**options("B"))])).unchanged == ["ping"]
    await tab.call("ping", {"q": "new"})
    assert (await evaluate(tab, FIELD_VALUES_SCRIPT), await evaluate(tab, "log")) == (
        {"A": "old", "B": "new"},
        [],
    )


async def test_update_during_call_lets_it_finish_with_old_definition(open_with_tools, start_call):
    handler = BlockingHandler()
    catalog = Catalog([define_tool(execute=handler.execute)])
    tab = await open_with_tools(catalog)
    running, queued = await start_call(tab.call, "ping"), await start_call(tab.call, "ping")
    await handler.started.wait()
    async with tab.events() as events:
        await catalog.update([define_tool(description="2")])
        assert (await anext(events)).type in ("call.ended", "tool.changed")
    assert summarize_error(await queued.wait()) == ("interrupted", False)
    handler.release.set()
    assert [(await running.wait()).value, (await tab.call("ping")).value] == ["released", "pong"]


@direct_only
@pytest.mark.parametrize("is_restored", [False, True])
async def test_removed_tool_stays_registered_until_its_call_ends(open_with_tools, start_call, is_restored):
    handler = BlockingHandler()
    tool = define_tool(execute=handler.execute)
    catalog = Catalog([tool])
    tab = await open_with_tools(catalog)
    running, queued = await start_call(tab.call, "ping"), await start_call(tab.call, "ping")
    await handler.started.wait()
    await catalog.update([])
    assert await evaluate(tab, "listToolNames()") == ["ping"]
    if is_restored:
        await catalog.update([tool])
    handler.release.set()
    assert (await running.wait()).value == "released"
    await queued.wait()
    assert (
        queued.outcome.value == "released"
        if is_restored
        else summarize_error(queued.outcome) == ("interrupted", False)
    )
    await tab.wait_until_settled(quiet=0)
    assert await evaluate(tab, "listToolNames()") == list_tool_names(tab) == ["ping"] * is_restored


@direct_only
async def test_followed_catalog_file_applies_only_valid_revisions(open_with_tools, tmp_path, nursery):
    path = tmp_path / "catalog.toml"
    path.write_text(CATALOG_TOML)
    catalog = load_catalog(path)
    tab = await open_with_tools(catalog)
    send, reports = trio.open_memory_channel(10)
    await nursery.start(follow_catalog_file, catalog, path, send.send_nowait)
    for text, report, result in [
        (CATALOG_TOML.replace("RESULT", "new"), "unchanged=['title']", "new!"),
        (CATALOG_TOML + "id =", "catalog.toml", "new!"),
    ]:
        path.with_name("next").write_text(text)
        path.with_name("next").replace(path)
        assert report in repr(await reports.receive())
        assert (await tab.call("title", {"suffix": "!"})).value == result


async def test_match_applies_after_load_push_state_and_hash_change(open_with_tools, site):
    tools = [
        define_tool("always"),
        define_tool("book", match="/book/:id"),
        define_tool("cart", match=["/cart", re.compile("basket")]),
    ]
    tab = await open_with_tools(tools, path="/book/1")
    assert list_tool_names(tab) == ["always", "book"]
    async with tab.events() as events:
        await evaluate(tab, 'history.pushState(0, "", "/cart")')
        assert (await tab.call("cart")).value == "pong"
        assert [(await wait_for_event(events, type)).tool for type in ("tool.added", "tool.removed")] == [
            "cart",
            "book",
        ]
    await evaluate(tab, 'location.hash = "#/book/2?x"')
    await tab.wait_for_tool("book")
    await tab.wait_until_settled(quiet=0)
    assert await evaluate(tab, "listToolNames()") == list_tool_names(tab) == ["always", "book"]
    await tab.navigate(site.page(path="/my/basket"))
    assert list_tool_names(tab) == ["always", "cart"]


@direct_only
async def test_tool_on_unmatched_path_stays_registered_until_its_call_ends(open_with_tools, start_call):
    handler = BlockingHandler()
    tab = await open_with_tools(
        Catalog([define_tool(execute=handler.execute, match="/page0"), define_tool("next", match="/next")])
    )
    running = await start_call(tab.call, "ping")
    await handler.started.wait()
    await evaluate(tab, 'history.pushState(0, "", "/next")')
    await tab.wait_for_tool("next")
    assert "ping" in await evaluate(tab, "listToolNames()")
    handler.release.set()
    assert (await running.wait()).value == "released"
    await tab.wait_until_settled(quiet=0)
    assert await evaluate(tab, "listToolNames()") == list_tool_names(tab) == ["next"]


async def test_catalog_is_registered_only_in_its_origins_and_frames(runtime, site):
    other_url = site.page(AGENT_SCRIPT, origin=site.other_origin)
    frames = f'<iframe src="{site.page()}"></iframe><iframe allow=tools src="{other_url}"></iframe>'
    url = site.page(body=frames)
    tab = await runtime.open_tab(url, catalog=Catalog([define_tool()]))
    assert list_tool_names(tab) == ["ping"]
    await tab.navigate(other_url)
    assert await evaluate(tab, "listToolNames()") == list_tool_names(tab) == []

    redirect = site.page(status=302, headers={"Location": other_url})
    assert list_tool_names(await runtime.open_tab(redirect, catalog=Catalog([define_tool()]))) == []
    tab = await runtime.open_tab(
        url, catalog=Catalog([define_tool()], origins=[site.other_origin.upper() + "/"], frames="all")
    )
    assert (await tab.wait_for_tool("ping")).origin == site.other_origin and list_tool_names(tab) == ["ping"]


async def test_exposed_to_controls_visibility_and_can_be_revoked(runtime, site):
    catalog = Catalog(
        [define_tool("shared", exposed_to=[site.origin]), define_tool("private")],
        origins=[site.other_origin],
        frames="all",
    )
    frame = f'<iframe allow=tools src="{site.page(origin=site.other_origin)}"></iframe>'
    tab = await runtime.open_tab(site.page(AGENT_SCRIPT + 'register("own", () => 1)', frame), catalog=catalog)
    await tab.wait_for_tool("private")

    async def list_visible_names(origins):
        page_names = await evaluate(tab, f"listToolNames({{fromOrigins: {origins}}})")
        assert list_tool_names(tab, from_origins=origins) == page_names
        return page_names

    assert list_tool_names(tab) == ["own", "private", "shared"]
    assert (await list_visible_names([]), await list_visible_names([site.other_origin])) == (
        ["own"],
        ["own", "shared"],
    )
    await catalog.update([define_tool("shared"), define_tool("private")])
    assert await list_visible_names([site.other_origin]) == ["own"]
    with pytest.raises(ValueError, match="not an origin"):
        tab.tools(from_origins=["*"])


async def test_name_conflict_keeps_site_tool_until_it_is_unregistered(runtime, site):
    tool = define_tool()
    script = 'const controller = new AbortController(); register("ping", () => "site", {}, controller)'
    async with runtime.events() as events:
        url = site.page(script, "<form toolname=form tooldescription=d><button></button></form>")
        tab = await runtime.open_tab(url, catalog=Catalog([tool, define_tool("form")]))
        assert {(await wait_for_event(events, "tool.conflict")).tool for _ in range(2)} == {"ping", "form"}
        assert [tool.kind for tool in await tab.wait_until_settled(quiet=0)] == ["form", "imperative"]
        assert (await tab.call("ping")).value == "site"
        assert (await capture_error(tool.invoke(tab=tab))).code == "unavailable"
        await evaluate(tab, "controller.abort()")
        await wait_for_event(events, "tool.removed")
    assert await tool.invoke(tab=tab) == "pong"


@direct_only
async def test_later_site_registration_replaces_defined_tool(open_with_tools):
    tab = await open_with_tools([define_tool()])
    async with tab.events() as events:
        await evaluate(tab, 'register("ping", () => "site")')
        await wait_for_event(events, "tool.conflict")
    assert (await tab.call("ping")).value == "site"

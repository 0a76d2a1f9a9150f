"""`Script` handlers in the page's main world."""

from tests.support.defined_tools import define_tool
from tests.support.helpers import capture_error, direct_only, evaluate
from webmcp_runtime import Catalog, Script


async def test_script_runs_in_main_world_under_strict_csp(runtime, site):
    site.routes["/app.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, "const stock = 7")
    catalog = Catalog(
        [
            define_tool(execute=Script("async (input, ctx) => [stock, input.s, ctx.source]; ")),
            define_tool("throws", Script('function () { throw new TypeError("boom") } // comment')),
            define_tool("broken", Script("(input => {")),
            define_tool("symbol", Script("() => Symbol()")),
        ]
    )
    policy = {
        "Content-Security-Policy": "default-src 'none'; script-src 'self'; require-trusted-types-for 'script'"
    }
    tab = await runtime.open_tab(
        site.page(body='<script src="/app.js"></script>', headers=policy), catalog=catalog
    )
    assert (await tab.call("ping", {"s": '"); 1.10'})).value == [7, '"); 1.10', "webmcp"]
    for name, message in [("throws", "TypeError: boom"), ("broken", "SyntaxError"), ("symbol", "symbol")]:
        error = await capture_error(tab.call(name))
        assert error.code == "failed" and message in error.message


@direct_only
async def test_script_receives_abort_signal_and_can_navigate(open_with_tools, start_call, site):
    url = site.page(body='<script type="application/ld+json">1</script>')
    abortable_script = Script(
        '(_, {signal}) => new Promise(end => (releaseBarrier("started"), signal.onabort = () => end(releaseBarrier("aborted"))))'
    )
    navigating_tool = define_tool("navigate", Script(f'() => (location.href = "{url}", waitForever())'))
    tab = await open_with_tools([define_tool(execute=abortable_script), navigating_tool])
    call = await start_call(tab.call, "ping")
    await evaluate(tab, 'waitForBarrier("started")')
    call.scope.cancel()
    await evaluate(tab, 'waitForBarrier("aborted")')
    result = await tab.call("navigate")
    assert (result.navigated, result.value) == (True, [1])
    assert await navigating_tool.invoke(tab=tab) is None

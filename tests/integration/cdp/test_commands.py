"""Raw CDP commands on a tab."""

import functools
import math

import cdp
import pytest
import trio
import trio.testing

from tests.support.helpers import direct_only, evaluate, native_only
from webmcp_runtime import CdpError
from webmcp_runtime.errors import CdpClosedError


@direct_only
@pytest.mark.parametrize("closed_target", ["tab", "browser"])
async def test_pending_commands_fail_when_target_closes(closed_target, open_page):
    tab = await open_page()

    async def expect_closed_error():
        with pytest.raises(CdpClosedError):
            await evaluate(tab, "hang()")

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(expect_closed_error)
        await evaluate(tab, "waitForBarrier('started')")
        if closed_target == "tab":
            await tab.aclose()
        else:
            with pytest.raises(CdpClosedError):
                await tab.cdp("Browser.crash")


@native_only
async def test_cdp_accepts_names_and_generators_and_reports_error_codes(open_page):
    tab = await open_page()
    assert await evaluate(tab, "'\\ud83c é'") == "\ufffd é"
    result, exception_details = await tab.cdp(cdp.runtime.evaluate("6 * 7"))
    assert (result.value, exception_details) == (42, None)
    assert await tab.cdp(cdp.page.bring_to_front()) is None
    for command, code in [("No.such", -32601), ('a"b\0', -32601), ("Runtime.evaluate", -32602)]:
        with pytest.raises(CdpError) as caught:
            await tab.cdp(command)
        assert caught.value.code == code
    with pytest.raises(CdpError, match="context"):
        await tab.cdp(cdp.runtime.evaluate("1", context_id=cdp.runtime.ExecutionContextId(999)))


@native_only
async def test_cdp_params_above_chromium_limits_raise_value_error(open_page):
    def build_nested_list(levels):
        return functools.reduce(lambda inner, _: [inner], range(levels), 1)

    tab = await open_page()
    for invalid_value in (
        math.nan,
        build_nested_list(290),
        build_nested_list(5_000),
        "x" * 100 * 2**20,
        object(),
        "\ud83c",
    ):
        with pytest.raises(ValueError):
            await tab.cdp("Runtime.evaluate", {"expression": "1", "extra": invalid_value})
    with pytest.raises(ValueError, match="object"):
        await tab.cdp("Runtime.evaluate", [])
    reply = await tab.cdp("Runtime.evaluate", {"expression": "1", "extra": build_nested_list(289)})
    assert reply["result"]["value"] == 1

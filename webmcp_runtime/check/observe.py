"""Loads a page, and records its tools and its ``registerTool`` calls."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec
import trio

from webmcp_runtime.api.session import Tab
from webmcp_runtime.cdp.world import parse_evaluation
from webmcp_runtime.errors import NavigationError
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.origins import get_origin_or_opaque
from webmcp_runtime.util.resources import build_call_expression, get_stringify_source, load_script

_SYMBOL_KEY = "webmcp-runtime.check"
_MAX_TRACKED_NAMES = 2_000
_MAX_SETTLE_SECONDS = 10


class RegistrationHistory(msgspec.Struct, frozen=True, rename="camel"):
    """The number of identical re-registrations of a name, and the browser's last rejection message."""

    name: str
    repeat_count: int
    rejection: str | None


@dataclass(frozen=True)
class Observation:
    origin: str
    top_frame_id: str
    tools: list[Tool]
    registrations: list[RegistrationHistory]


async def observe_page(tab: Tab, url: str, *, watch_seconds: float, timeout: float) -> Observation:
    """Load ``url`` in a blank tab, wait ``watch_seconds``, and read the tools when they have settled."""
    # The runtime emits no event when an identical tool is registered again, so a page script counts that.
    source = _build_expression("check/count_registrations.js", _SYMBOL_KEY, _MAX_TRACKED_NAMES)
    await tab.cdp("Page.addScriptToEvaluateOnNewDocument", {"source": source})
    await tab.navigate(url, timeout=timeout)
    await trio.sleep(watch_seconds)
    tools = await tab.wait_until_settled(timeout=min(timeout, _MAX_SETTLE_SECONDS))
    with trio.move_on_after(timeout):
        top_frame_id = (await tab.cdp("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        expression = _build_expression("check/read_registrations.js", _SYMBOL_KEY)
        encoded = parse_evaluation(await tab.cdp("Runtime.evaluate", {"expression": expression}))
        histories = []
        with suppress(msgspec.DecodeError):  # The page can tamper with the counts.
            histories = msgspec.convert(decode_json(str(encoded)), list[RegistrationHistory])
        return Observation(get_origin_or_opaque(tab.url), top_frame_id, tools, histories[:_MAX_TRACKED_NAMES])
    raise NavigationError(f"{url} was unresponsive for {timeout:g} s after loading. Check for a busy loop.")


def _build_expression(script_path: str, *arguments: object) -> str:
    function = f"(...args) => ({load_script(script_path)})({get_stringify_source()}, ...args)"
    return build_call_expression(function, *arguments)

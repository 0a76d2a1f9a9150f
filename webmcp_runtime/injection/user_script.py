"""Runs a user's `Script` in the page's main world. CDP compiles it, so the page's CSP does not apply."""

from typing import Any

import trio

from webmcp_runtime.cdp.world import ObjectHandle, parse_evaluation
from webmcp_runtime.dom.scope import DomScope
from webmcp_runtime.errors import CdpClosedError, CdpError, WebToolError
from webmcp_runtime.model.locator import Locator, Script
from webmcp_runtime.model.options import Limits
from webmcp_runtime.model.result import MAX_MESSAGE_LENGTH
from webmcp_runtime.scheduler.core import ABORT_GRACE_SECONDS
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.resources import get_stringify_source, load_script

type ControlTarget = ObjectHandle | Locator | str | None
"""An element, a locator, a CSS selector, or None for no target."""

_ABORT_SCRIPT = "key => globalThis[key]?.abort()"


class ScriptError(Exception):
    """A `Script` threw an exception, or is not valid JavaScript."""


def _to_expression(script: Script) -> str:
    return f"(\n{script.source.strip().rstrip(';')}\n)"


def _build_call_params(scope: DomScope, function: str, *arguments: object) -> dict[str, Any]:
    if scope.document.unique_context_id is None:
        raise CdpClosedError("the document has no execution context")
    return {
        "functionDeclaration": function,
        "uniqueContextId": scope.document.unique_context_id,
        "arguments": [{"value": argument} for argument in arguments],
        "awaitPromise": True,
    }


async def run_script(
    scope: DomScope, script: Script, input: bytes, ctx: dict[str, Any], limits: Limits | None
) -> Any:
    """Return the result of ``script``, or discard it if ``limits`` is None. Cancellation aborts its signal.

    Raises:
        ScriptError: The script threw, or its result is not JSON.
        WebToolError: With the code ``too_large``, if the result exceeds ``limits``.
    """
    cdp_session = scope.document.cdp_session
    controller_key = f"{scope.document.world.name} {scope.id}"
    runner = load_script("injection/run_script.js")
    function = f"(...args) => ({runner})({get_stringify_source()}, {_to_expression(script)}, ...args)"
    responses: list[Any] = []
    responded = trio.Event()

    def on_response(response: object) -> None:
        responses.append(response)
        responded.set()

    await trio.lowlevel.checkpoint_if_cancelled()
    max_length = limits.result_bytes if limits else 0
    params = _build_call_params(scope, function, controller_key, input.decode(), ctx, max_length)
    cdp_session.send("Runtime.callFunctionOn", params, on_response)
    try:
        await responded.wait()
    except trio.Cancelled:
        cdp_session.send("Runtime.callFunctionOn", _build_call_params(scope, _ABORT_SCRIPT, controller_key))
        with trio.move_on_after(ABORT_GRACE_SECONDS, shield=True):
            await responded.wait()
        raise
    if isinstance(responses[0], CdpError):
        raise responses[0]
    try:
        # The page can modify its own world, so the result may not follow the format of run_script.js.
        text = str(parse_evaluation(responses[0]))
        if text.startswith("!"):
            raise ScriptError(text[1:MAX_MESSAGE_LENGTH])
        json = text[1:].encode()
        if limits and (text == ">" or not limits.check_result(json)):
            raise WebToolError("too_large", "The script's result exceeds result_bytes or json_depth.")
        return decode_json(json)
    except (CdpError, ValueError, RecursionError) as error:
        raise ScriptError(str(error)[:MAX_MESSAGE_LENGTH]) from None


async def evaluate_target(scope: DomScope, script: Script, input: bytes) -> ControlTarget:
    """Call a ``target`` script with ``input``, and return the control that it identifies."""
    cdp_session = scope.document.cdp_session
    params = _build_call_params(scope, f"json => {_to_expression(script)}(JSON.parse(json))", input.decode())
    response = await cdp_session.call("Runtime.callFunctionOn", params | {"objectGroup": scope.object_group})
    value = parse_evaluation(response)
    if "objectId" not in response["result"]:
        return value if isinstance(value, str) else None
    params = {"objectId": response["result"]["objectId"]}
    if response["result"].get("subtype") == "node":
        await scope.document.world.create()
        node = (await cdp_session.call("DOM.describeNode", params))["node"]
        return await scope.resolve_node(node["backendNodeId"])
    params |= {"functionDeclaration": "function () { return this }", "returnByValue": True}
    return _parse_locator(parse_evaluation(await cdp_session.call("Runtime.callFunctionOn", params)))


def _parse_locator(members: dict[str, Any]) -> Locator:
    role, name, within = (members.get(key) for key in ("role", "name", "within"))
    within = _parse_locator(within) if isinstance(within, dict) else within
    return Locator(role and str(role), name and str(name), within)

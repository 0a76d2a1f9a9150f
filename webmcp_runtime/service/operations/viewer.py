"""Operations for the user of a live view. An agent token cannot access any of them."""

import re
from typing import Any

import trio

from webmcp_runtime import wire
from webmcp_runtime.api.catalog_file import deserialize_locator
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.locator import Locator
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.service.auth.principal import OPERATOR_ROLES, VIEWER_ROLES, Role
from webmcp_runtime.service.auth.quotas import MAX_SCREENSHOT_PIXELS
from webmcp_runtime.service.core.context import RequestContext, register_operation
from webmcp_runtime.service.errors import create_bad_request_error

# These roles act as the user. A tenant's key does not, so that it cannot approve its own calls.
_USER_ROLES: tuple[Role, ...] = ("operator", "viewer")
_MODIFIER_BITS = {"alt": 1, "ctrl": 2, "meta": 4, "shift": 8}
_CLIPBOARD_LETTER_CODES = tuple(b"CVX")
_INSERT_AND_DELETE_CODES = (45, 46)
_MOUSE_EVENTS = {"move": "mouseMoved", "down": "mousePressed", "up": "mouseReleased", "wheel": "mouseWheel"}


@register_operation("tabs.screenshot", "GET /v1/tabs/{tab}/screenshot", VIEWER_ROLES)
async def take_screenshot(context: RequestContext, request: wire.Screenshot) -> wire.Image:
    """Take a screenshot of a page."""
    managed, tab = context.get_tab(request)
    if request.full_page and managed.tenant is not None:
        async with managed.tenant.full_page_lock:
            data = await tab.screenshot(
                format=request.format, full_page=True, max_pixels=MAX_SCREENSHOT_PIXELS
            )
    else:
        data = await tab.screenshot(format=request.format, full_page=request.full_page)
    return wire.Image(media_type=f"image/{request.format}", data=data)


@register_operation("tabs.input", "POST /v1/tabs/{tab}/input", _USER_ROLES, 204, can_record=False)
async def send_input(context: RequestContext, request: wire.Input) -> None:
    """Dispatch the user's mouse and keyboard input. The page receives trusted events."""
    _, tab = context.get_tab(request)
    with trio.move_on_after(DEFAULT_TIMEOUT):
        for event in request.gestures:
            for method, params in _build_input_commands(event):
                await tab.cdp(method, params)
        return
    message = f"The page did not process all input within {DEFAULT_TIMEOUT:g} s. Check its state."
    raise WebToolError("timeout", message, may_have_run=True)


def _build_input_commands(event: wire.InputEvent) -> list[tuple[str, dict[str, Any]]]:
    modifiers = sum(_MODIFIER_BITS[name] for name in set(event.modifiers))
    if event.type == "text":
        return [("Input.insertText", {"text": event.text})]
    if event.type == "key":
        is_shortcut = not {"ctrl", "meta"}.isdisjoint(event.modifiers)
        # The sessions of one browser share a clipboard, so copy, cut and paste shortcuts are dropped.
        if is_shortcut and event.key_code in _CLIPBOARD_LETTER_CODES:
            return []
        if modifiers and event.key_code in _INSERT_AND_DELETE_CODES:
            return []
        text = event.key if len(event.key) == 1 and not is_shortcut else ""
        key = {"key": event.key, "windowsVirtualKeyCode": event.key_code, "modifiers": modifiers}
        key_down = key | {"type": "keyDown", "text": "\r" if event.key == "Enter" else text}
        return [("Input.dispatchKeyEvent", key_down), ("Input.dispatchKeyEvent", key | {"type": "keyUp"})]
    mouse = {"type": _MOUSE_EVENTS[event.type], "x": event.x, "y": event.y, "modifiers": modifiers}
    if event.type == "wheel":
        return [("Input.dispatchMouseEvent", mouse | {"deltaX": event.delta_x, "deltaY": event.delta_y})]
    return [("Input.dispatchMouseEvent", mouse | {"button": event.button, "clickCount": event.clicks})]


@register_operation("tabs.locate", "POST /v1/tabs/{tab}/locate", OPERATOR_ROLES, can_record=False)
async def locate_controls(context: RequestContext, request: wire.Locate) -> wire.ControlList:
    """Find controls by role and name, or by CSS selector."""
    _, tab = context.get_tab(request)
    try:
        target = deserialize_locator(request.target)
    except (TypeError, re.error) as error:
        raise create_bad_request_error(error) from None
    if not isinstance(target, Locator | str):
        raise create_bad_request_error("target must be a locator or a CSS selector")
    return wire.ControlList(controls=await tab.locate(target))


@register_operation("tabs.decline", "POST /v1/tabs/{tab}/decline", VIEWER_ROLES, can_record=False)
async def decline_calls(context: RequestContext, request: wire.Decline) -> wire.Declined:
    """Decline one call, or all calls, that wait for a confirmation click or a form submission."""
    return wire.Declined(declined=context.get_tab(request)[1].decline(request.call))


@register_operation("approvals.list", "GET /v1/sessions/{session}/approvals", VIEWER_ROLES)
async def list_approvals(context: RequestContext, request: wire.SessionRef) -> wire.ApprovalList:
    """List the calls that wait for the user."""
    managed = context.get_session(request)
    waiting = [
        wire.WaitingCall(tab=tab.id, call=call.job_id, tool=call.tool_name, waiting_for=call.waiting_for)
        for tab in managed.session.tabs
        for call in tab.list_waiting_calls()
    ]
    approvals = [approval for approval, _ in managed.approvals.pending.values()]
    return wire.ApprovalList(approvals=approvals, waiting=waiting)


@register_operation(
    "approvals.decide", "POST /v1/sessions/{session}/approvals/{approval}", _USER_ROLES, 204, can_record=False
)
async def decide_approval(context: RequestContext, request: wire.Decision) -> None:
    """Approve or decline a call to a consequential tool."""
    context.get_session(request).approvals.record_decision(request.approval, is_approved=request.approve)

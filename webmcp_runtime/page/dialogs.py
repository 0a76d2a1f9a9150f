"""Handles a page's JavaScript dialogs, which block the page until they are closed."""

from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.cdp.messages import DialogOpening
from webmcp_runtime.events import EventHub
from webmcp_runtime.model.options import Dialog, DialogPolicy
from webmcp_runtime.page.navigation import Navigator
from webmcp_runtime.util.log import get_logger

_MAX_MESSAGE_LENGTH = 1_000


def handle_dialog(
    cdp_session: CdpSession,
    events: EventHub,
    policy: DialogPolicy,
    navigator: Navigator,
    event: DialogOpening,
) -> None:
    """Close a dialog as ``policy`` specifies. It cannot block a navigation that a caller requested."""
    dialog = Dialog(event.type, event.message[:_MAX_MESSAGE_LENGTH], event.url)
    response: bool | str = policy == "accept"
    if navigator.is_active and dialog.kind == "beforeunload":
        response = True
    elif callable(policy):
        try:
            response = policy(dialog)
        except Exception:
            get_logger().exception("dialog.policy_failed")
    is_accepted = response is True or isinstance(response, str)
    text = response if isinstance(response, str) else event.default_prompt
    cdp_session.send("Page.handleJavaScriptDialog", {"accept": is_accepted, "promptText": text})
    events.publish("dialog", kind=dialog.kind, message=dialog.message, accepted=is_accepted)

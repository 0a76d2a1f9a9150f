"""Auto-attach, which pauses each new target until it has been configured."""

from collections.abc import Callable

from webmcp_runtime.cdp.connection import CdpSession, CloseReason, Reply
from webmcp_runtime.cdp.messages import AttachedToTarget, DetachedFromTarget, TargetInfo

type AttachListener = Callable[[CdpSession, TargetInfo], None]


def resume_and_detach(parent: CdpSession, child: CdpSession) -> None:
    """Resume a paused target, then detach from it. A service worker that is detached first never resumes."""

    def detach(_: Reply) -> None:
        parent.send("Target.detachFromTarget", {"sessionId": child.session_id})
        child.close("the runtime does not manage it")

    child.send("Runtime.runIfWaitingForDebugger", on_reply=detach)


def enable_auto_attach(
    parent: CdpSession, type: str, on_attached: AttachListener, *, pause: bool = True
) -> None:
    """Call ``on_attached`` for each new target of ``type``. With ``pause``, it must resume the target."""

    def on_detached(event: DetachedFromTarget) -> None:
        if (child := parent.connection.sessions_by_id.get(event.session_id)) is not None:
            child.close(CloseReason.TAB_CLOSED if type == "page" else CloseReason.FRAME_REMOVED)

    def on_target(event: AttachedToTarget) -> None:
        child = parent.connection.open_session(event.session_id)
        if event.target_info.type == type:
            on_attached(child, event.target_info)
        else:
            resume_and_detach(parent, child)

    parent.on(AttachedToTarget, on_target)
    parent.on(DetachedFromTarget, on_detached)
    # A page's workers are paused even if the filter excludes them, so they are attached and then resumed.
    filter = [{"type": type}] if type == "page" else [{}]
    params = {"autoAttach": True, "waitForDebuggerOnStart": pause, "flatten": True, "filter": filter}
    parent.send("Target.setAutoAttach", params)

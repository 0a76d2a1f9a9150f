"""The CDP messages that the runtime decodes, each with only the fields that it uses."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

import msgspec
from msgspec import Raw


class CdpStruct(msgspec.Struct, rename="camel", gc=False):
    """The base class of protocol objects."""


class ErrorResponse(CdpStruct):
    message: str = ""
    code: int = 0
    data: Any = None

    def __str__(self) -> str:
        return f"{self.message}: {self.data}" if self.data else self.message


class CdpMessage(CdpStruct):
    """A reply or an event. ``params`` and ``result`` stay encoded until a consumer decodes them."""

    id: int = 0
    method: str = ""
    session_id: str = ""
    params: Raw = Raw(b"{}")
    result: Raw = Raw(b"{}")
    error: ErrorResponse | None = None


class CdpEvent(CdpStruct):
    """The parameters of the event named ``method``."""

    method: ClassVar[str]

    @classmethod
    @cache
    def get_decoder(cls) -> Callable[[Raw], Self]:
        return msgspec.json.Decoder(cls).decode


class TargetInfo(CdpStruct):
    target_id: str
    type: str
    url: str = ""
    browser_context_id: str | None = None
    opener_id: str | None = None


class AttachedToTarget(CdpEvent):
    method = "Target.attachedToTarget"
    session_id: str
    target_info: TargetInfo


class DetachedFromTarget(CdpEvent):
    method = "Target.detachedFromTarget"
    session_id: str


class TargetCrashed(CdpEvent):
    method = "Inspector.targetCrashed"


class Frame(CdpStruct):
    id: str
    url: str
    security_origin: str = ""
    parent_id: str | None = None
    url_fragment: str = ""
    unreachable_url: str | None = None


class FrameTreeNode(CdpStruct):
    frame: Frame
    child_frames: list[FrameTreeNode] = []


class FrameAttached(CdpEvent):
    method = "Page.frameAttached"
    frame_id: str
    parent_frame_id: str


class FrameDetached(CdpEvent):
    method = "Page.frameDetached"
    frame_id: str
    reason: str = "remove"


class FrameRequestedNavigation(CdpEvent):
    method = "Page.frameRequestedNavigation"
    frame_id: str
    reason: str = ""
    disposition: str = "currentTab"


class FrameStartedNavigating(CdpEvent):
    method = "Page.frameStartedNavigating"
    frame_id: str
    url: str
    navigation_type: str


class FrameNavigated(CdpEvent):
    method = "Page.frameNavigated"
    frame: Frame
    type: str = "Navigation"


class NavigatedWithinDocument(CdpEvent):
    method = "Page.navigatedWithinDocument"
    frame_id: str
    url: str


class FrameStoppedLoading(CdpEvent):
    method = "Page.frameStoppedLoading"
    frame_id: str


class DomContentEventFired(CdpEvent):
    method = "Page.domContentEventFired"


class DialogOpening(CdpEvent):
    method = "Page.javascriptDialogOpening"
    type: str
    message: str
    url: str
    default_prompt: str = ""


class ExecutionContextAuxData(CdpStruct):
    frame_id: str = ""
    is_default: bool = False


class ExecutionContext(CdpStruct):
    id: int
    unique_id: str
    name: str = ""
    origin: str = ""
    aux_data: ExecutionContextAuxData = msgspec.field(default_factory=ExecutionContextAuxData)


class ExecutionContextCreated(CdpEvent):
    method = "Runtime.executionContextCreated"
    context: ExecutionContext


class ExecutionContextDestroyed(CdpEvent):
    method = "Runtime.executionContextDestroyed"
    execution_context_unique_id: str


class ExecutionContextsCleared(CdpEvent):
    method = "Runtime.executionContextsCleared"


class BindingCalled(CdpEvent):
    method = "Runtime.bindingCalled"
    name: str
    payload: str
    execution_context_id: int


class ConsoleApiCalled(CdpEvent):
    method = "Runtime.consoleAPICalled"
    type: str
    args: list[RemoteObject] = []


class ExceptionThrown(CdpEvent):
    method = "Runtime.exceptionThrown"
    exception_details: ExceptionDetails


class RemoteObject(CdpStruct):
    type: str = ""
    subtype: str | None = None
    value: Any = None
    description: str | None = None
    object_id: str | None = None


class ExceptionDetails(CdpStruct):
    text: str = ""
    exception: RemoteObject | None = None


class Evaluation(CdpStruct):
    """The result of ``Runtime.callFunctionOn``."""

    result: RemoteObject
    exception_details: ExceptionDetails | None = None


class BrowserTool(CdpStruct):
    name: str
    frame_id: str
    description: str = ""
    input_schema: Any = None
    output_schema: Any = None
    annotations: dict[str, Any] | None = None
    backend_node_id: int | None = None
    tool_id: Any = None


class RemovedTool(CdpStruct):
    frame_id: str
    name: str | None = None
    tool_id: Any = None


class ToolsAdded(CdpEvent):
    method = "WebMCP.toolsAdded"
    tools: list[BrowserTool]


class ToolsRemoved(CdpEvent):
    method = "WebMCP.toolsRemoved"
    tools: list[RemovedTool]


class Invocation(CdpStruct):
    """The result of ``WebMCP.invokeTool``."""

    invocation_id: str


class ToolInvoked(CdpEvent):
    method = "WebMCP.toolInvoked"
    invocation_id: str
    frame_id: str
    tool_name: str | None = None
    input: str = ""


class ToolResponded(CdpEvent):
    method = "WebMCP.toolResponded"
    invocation_id: str
    status: str
    output: Raw = Raw(b"null")
    error_text: str = ""
    exception: RemoteObject | None = None


class DownloadWillBegin(CdpEvent):
    method = "Page.downloadWillBegin"
    frame_id: str
    guid: str
    suggested_filename: str


class StorageId(CdpStruct):
    is_local_storage: bool
    storage_key: str = ""


class StorageChange(CdpEvent):
    storage_id: StorageId


class StorageItemsCleared(StorageChange):
    method = "DOMStorage.domStorageItemsCleared"


class StorageItemRemoved(StorageChange):
    method = "DOMStorage.domStorageItemRemoved"
    key: str


class StorageItemAdded(StorageItemRemoved):
    method = "DOMStorage.domStorageItemAdded"
    new_value: str


class StorageItemUpdated(StorageItemAdded):
    method = "DOMStorage.domStorageItemUpdated"


class NetworkRequest(CdpStruct):
    url: str
    headers: dict[str, str] = {}
    post_data: str = ""


class RequestEvent(CdpEvent):
    request_id: str


class RequestWillBeSent(RequestEvent):
    method = "Network.requestWillBeSent"
    request: NetworkRequest
    loader_id: str = ""
    frame_id: str = ""
    type: str = ""


class NetworkResponse(CdpStruct):
    url: str
    mime_type: str = ""


class ResponseReceived(RequestEvent):
    method = "Network.responseReceived"
    response: NetworkResponse


class LoadingFinished(RequestEvent):
    method = "Network.loadingFinished"


class LoadingFailed(RequestEvent):
    method = "Network.loadingFailed"


class RequestPaused(RequestEvent):
    method = "Fetch.requestPaused"
    request: NetworkRequest
    resource_type: str


class AuthChallenge(CdpStruct):
    source: str = ""


class AuthRequired(RequestEvent):
    method = "Fetch.authRequired"
    auth_challenge: AuthChallenge

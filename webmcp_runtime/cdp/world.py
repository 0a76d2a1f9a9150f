"""The runtime's isolated world in a document. It shares the DOM, but page scripts cannot access it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from webmcp_runtime.cdp.connection import CdpSession, Reply, ReplyCallback
from webmcp_runtime.cdp.messages import Evaluation
from webmcp_runtime.errors import CdpClosedError, CdpError
from webmcp_runtime.util.json import decode_json


class ObjectHandle(str):
    """The id of a remote object. As a call argument, it is passed by reference to that object."""


class IsolatedWorld:
    """An isolated world that is created on first use.

    Attributes:
        unique_context_id: Set from the browser's event before `create` returns. Unlike a frame id, it is
            valid for one document only, so no script can run in the frame's next document.
        context_id: The execution context id within the renderer, which events and DOM commands use.
    """

    def __init__(self, cdp_session: CdpSession, frame_id: str, name: str) -> None:
        self._cdp_session = cdp_session
        self._frame_id = frame_id
        self.name = name
        self.unique_context_id: str | None = None
        self.context_id: int | None = None

    async def create(self) -> None:
        if self.unique_context_id is None:
            params = {"frameId": self._frame_id, "worldName": self.name}
            await self._cdp_session.call("Page.createIsolatedWorld", params)
        if self.unique_context_id is None:
            raise CdpClosedError("the document was destroyed")

    async def call(self, function: str, *arguments: object) -> Any:
        """Return the JSON value that ``function`` returns or resolves to. Raises ``CdpError``."""
        await self.create()
        params = self._build_call_params(function, arguments)
        return parse_evaluation(await self._cdp_session.call("Runtime.callFunctionOn", params))

    async def evaluate(self, expression: str, timeout: float) -> Any:
        """Return the value of ``expression``, which V8 terminates after ``timeout``. Raises ``CdpError``."""
        await self.create()
        params = {"expression": expression, "uniqueContextId": self.unique_context_id, "returnByValue": True}
        reply = await self._cdp_session.call("Runtime.evaluate", params | {"timeout": timeout * 1000})
        return parse_evaluation(reply)

    async def call_for_handles(self, group: str, function: str, *arguments: object) -> list[ObjectHandle]:
        """Return handles to the elements of ``function``'s array. They last until ``group`` is released."""
        await self.create()
        params = self._build_call_params(function, arguments) | {"returnByValue": False, "objectGroup": group}
        reply = await self._cdp_session.call("Runtime.callFunctionOn", params)
        parse_evaluation(reply)
        if "objectId" not in reply["result"]:
            return []
        params = {"objectId": reply["result"]["objectId"], "ownProperties": True}
        members = (await self._cdp_session.call("Runtime.getProperties", params))["result"]
        return [ObjectHandle(member["value"]["objectId"]) for member in members if member["name"].isdigit()]

    async def resolve_node(self, backend_node_id: int, group: str | None = None) -> ObjectHandle:
        """Return a DOM node as an object of this world. Release the object, or its ``group``, after use."""
        params: dict[str, Any] = {"backendNodeId": backend_node_id, "executionContextId": self.context_id}
        if group is not None:
            params["objectGroup"] = group
        return ObjectHandle((await self._cdp_session.call("DOM.resolveNode", params))["object"]["objectId"])

    def release_object(self, handle: ObjectHandle) -> None:
        self._cdp_session.send("Runtime.releaseObject", {"objectId": str(handle)})

    def send_call(
        self, function: str, arguments: Sequence[object], on_reply: ReplyCallback | None = None
    ) -> None:
        """Queue a call in order with the CDP session's other commands. The world must already exist."""
        params = self._build_call_params(function, arguments)
        self._cdp_session.send("Runtime.callFunctionOn", params, on_reply)

    def _build_call_params(self, function: str, arguments: Sequence[object]) -> dict[str, Any]:
        return {
            "functionDeclaration": function,
            "uniqueContextId": self.unique_context_id,
            "arguments": [
                {"objectId": str(argument)} if isinstance(argument, ObjectHandle) else {"value": argument}
                for argument in arguments
            ],
            "awaitPromise": True,
            "returnByValue": True,
        }


def parse_evaluation(reply: Reply | dict[str, Any]) -> Any:
    """Return the value in a ``Runtime.callFunctionOn`` reply. Raises ``CdpError`` if the call failed."""
    if isinstance(reply, CdpError):
        raise reply
    evaluation = msgspec.convert(reply if isinstance(reply, dict) else decode_json(reply), Evaluation)
    if (details := evaluation.exception_details) is not None:
        description = details.exception and details.exception.description
        raise CdpError((description or details.text).split("\n    at ")[0])
    return evaluation.result.value

"""A tab of a service."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, final

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.api.base_tab import HistoryAction, ImageFormat, Source, list_inputs
from webmcp_runtime.api.catalog import Catalog
from webmcp_runtime.api.catalog_file import serialize_locator
from webmcp_runtime.api.session import Session, Tab
from webmcp_runtime.client.catalogs import CatalogUploader
from webmcp_runtime.client.connection import ServiceConnection, clamp_timeout
from webmcp_runtime.errors import CdpError, WebToolError
from webmcp_runtime.events import EventStream
from webmcp_runtime.model.definition import Tool, encode_input, filter_visible_tools
from webmcp_runtime.model.locator import Control, Locator
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.result import CallResult, Outcome
from webmcp_runtime.model.status import PageError, TabStatus
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.origins import get_origin_or_opaque
from webmcp_runtime.wire.errors import decode_error

_MAX_ROWS_PER_REQUEST = 50_000
_decode_result = msgspec.json.Decoder(CallResult).decode


@final
class RemoteTab(Tab):
    """Implements `Tab`. The service pushes a snapshot on each change, so no synchronous member waits.

    Attributes:
        catalogs: Sends the tab's catalogs and their updates to the service.
        closes_session: Closing this tab closes its session, if that has no other tab.
    """

    def __init__(
        self, connection: ServiceConnection, session: Session, info: wire.TabInfo, opener: Tab | None
    ) -> None:
        self.id = info.id
        self.session = session
        self.opener = opener
        self.catalogs = CatalogUploader(self._call_method)
        self.closes_session = False
        self._connection = connection
        self._rpc = connection.rpc
        self._snapshot = wire.TabSnapshot(info=info, top_origin=None, errors=[])
        self._tools: list[Tool] = []

    @property
    def url(self) -> str:
        return self._snapshot.info.url

    @property
    def safe_url(self) -> str | None:
        return self._snapshot.safe_url

    @property
    def state(self) -> TabStatus:
        return TabStatus.CLOSED if self._rpc.is_closed else TabStatus(self._snapshot.info.state)

    async def call(
        self,
        name: str,
        input: object = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        frame: str | None = None,
        retries: int = 0,
        digest: str | None = None,
        source: Source = "webmcp",
        call_id: str | None = None,
        settle: bool = True,
        submit: bool = False,
        idempotency_key: str | None = None,
    ) -> CallResult:
        """As `Tab.call`. A repeat of an ``idempotency_key``, on any connection, returns the first result."""
        params: dict[str, object] = {"tab": self.id, "tool": name, "timeout": clamp_timeout(timeout)}
        if frame or retries or digest or call_id or source != "webmcp":
            params |= {"frame": frame, "retries": retries, "digest": digest}
            params |= {"source": source, "call_id": call_id}
        if not settle:
            params["settle"] = False
        if submit:
            params["submit"] = True
        body = b'%b,"input":%b}' % (encode_json(params)[:-1], encode_input(name, input, self._rpc.limits))
        return _decode_result(await self._request_call("tabs.call", body, idempotency_key))

    async def call_many(
        self,
        name: str,
        inputs: Iterable[object],
        *,
        timeout: float = DEFAULT_TIMEOUT,
        frame: str | None = None,
        stop_on_error: bool = True,
        settle: bool = True,
        submit: bool = False,
    ) -> list[Outcome]:
        options = {"frame": frame, "stop_on_error": stop_on_error, "settle": settle, "submit": submit}
        prefix = encode_json({"tab": self.id, "tool": name, "timeout": clamp_timeout(timeout), **options})
        rows, outcomes = list_inputs(inputs), list[Outcome]()
        while (start := len(outcomes)) < len(rows):
            encoded_rows: list[bytes] = []
            try:
                encoded_rows = self._encode_rows(name, rows[start : start + _MAX_ROWS_PER_REQUEST])
                body = b'%b,"inputs":[%b]}' % (prefix[:-1], b",".join(encoded_rows))
                response = await self._request_call("tabs.call_many", body)
                outcomes += map(_decode_outcome, msgspec.json.decode(response)["outcomes"])
            except WebToolError as error:
                outcomes += [error] * max(1, len(encoded_rows))
            if stop_on_error and any(isinstance(outcome, WebToolError) for outcome in outcomes[start:]):
                message = f"{name} was not called: an earlier row ended in an error."
                outcomes += [WebToolError("cancelled", message)] * (len(rows) - len(outcomes))
        return outcomes

    def tools(self, *, from_origins: Iterable[str] | None = None) -> list[Tool]:
        if self._snapshot.problem is not None:
            raise decode_error(msgspec.structs.asdict(self._snapshot.problem))
        tools = msgspec.json.decode(encode_json(self._tools), type=list[Tool])  # The caller can modify them.
        if from_origins is None:
            return tools
        return filter_visible_tools(self._snapshot.top_origin, tools, from_origins)

    async def wait_for_tool(
        self, name: str, *, timeout: float = DEFAULT_TIMEOUT, frame: str | None = None
    ) -> Tool:
        return (await self._wait_for_tools(timeout, tool=name, frame=frame))[0]

    async def wait_until_settled(self, *, quiet: float = 0.5, timeout: float = 10) -> list[Tool]:
        return await self._wait_for_tools(timeout, quiet=quiet)

    async def navigate(self, url: str, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        await self._call_method("tabs.navigate", url=url, timeout=clamp_timeout(timeout))

    async def add_catalog(self, catalog: Catalog) -> None:
        await self.catalogs.add_catalog(catalog, get_origin_or_opaque(self.url))

    async def locate(self, target: Locator | str) -> list[Control]:
        response = await self._call_method("tabs.locate", wire.ControlList, target=serialize_locator(target))
        return list(response.controls)

    def decline(self, call: int | None = None) -> int:
        self._rpc.post("tabs.decline", encode_json({"tab": self.id, "call": call}))
        waiting_ids = self._snapshot.waiting_calls
        self._snapshot.waiting_calls = [id for id in waiting_ids if call not in (None, id)]
        return len(waiting_ids) - len(self._snapshot.waiting_calls)

    async def screenshot(self, *, format: ImageFormat = "png", full_page: bool = False) -> bytes:
        params = {"format": format, "full_page": full_page}
        image: wire.Image = await self._call_method("tabs.screenshot", wire.Image, **params)
        return image.data

    def errors(self) -> list[PageError]:
        return [PageError(*msgspec.structs.astuple(error)) for error in self._snapshot.errors]

    def events(self) -> AbstractAsyncContextManager[EventStream]:
        return self._rpc.subscribe(tab=self.id)

    async def aclose(self) -> None:
        if self.closes_session and self.session.tabs == [self]:
            await self.session.aclose()
        else:
            await self._connection.request_deletion("tabs.delete", tab=self.id)

    def apply_snapshot(self, snapshot: wire.TabSnapshot) -> None:
        """Replace the tab's state with one that the service has pushed."""
        self._snapshot = snapshot
        if snapshot.tools is not None:
            self._tools = snapshot.tools
        if self.closed:
            self.catalogs.close()

    async def _traverse_history(self, action: HistoryAction, timeout: float) -> None:
        await self._call_method("tabs.navigate", action=action, timeout=clamp_timeout(timeout))

    async def _send_cdp_command(self, method: str, params: dict[str, Any] | None) -> dict[str, Any]:
        try:
            return dict(await self._call_method("tabs.cdp", method=method, params=params))
        except WebToolError as error:
            raise error if error.code == "forbidden" else CdpError(error.message) from None

    def _list_catalogs(self) -> Iterable[Catalog]:
        return self.catalogs.list_catalogs()

    def _detach_catalog(self, catalog: Catalog) -> None:
        self.catalogs.detach_catalog(catalog)

    def _encode_rows(self, name: str, rows: list[object]) -> list[bytes]:
        """Encode as many rows as fit in one request, and stop before a row that cannot be encoded."""
        encoded_rows, byte_count = [encode_input(name, rows[0], self._rpc.limits)], 0
        with suppress(WebToolError):
            for row in rows[1:]:
                byte_count += len(encoded_rows[-1])
                if byte_count > self._rpc.limits.input_bytes:
                    break
                encoded_rows.append(encode_input(name, row, self._rpc.limits))
        return encoded_rows

    async def _wait_for_tools(self, timeout: float, **params: object) -> list[Tool]:
        params["timeout"] = clamp_timeout(timeout)
        response: wire.ToolList = await self._call_method("tabs.wait", wire.ToolList, **params)
        return response.tools

    async def _call_method(self, method: str, result_type: Any = Any, /, **params: object) -> Any:
        try:
            return await self._rpc.call(method, result_type, tab=self.id, **params)
        except WebToolError as error:
            raise _translate_not_found(error) from None

    async def _request_call(
        self, method: str, body: bytes, idempotency_key: str | None = None
    ) -> msgspec.Raw:
        self._connection.raise_if_draining()
        self._connection.pending_call_count += 1
        try:
            return await self._rpc.request(method, body, idempotency_key)
        except WebToolError as error:
            raise _translate_not_found(error) from None
        finally:
            self._connection.pending_call_count -= 1


def _translate_not_found(error: WebToolError) -> WebToolError:
    """The service does not know a closed tab, for which a local runtime reports ``interrupted``."""
    if error.code == "not_found" and not error.may_have_run:
        return WebToolError("interrupted", "The tab is closed. Open another.", retryable=True)
    return error


def _decode_outcome(fields: dict[str, Any]) -> Outcome:
    if "error" not in fields:
        return msgspec.convert(fields, CallResult)
    error = decode_error(fields["error"])
    return error if isinstance(error, WebToolError) else WebToolError(**fields["error"])

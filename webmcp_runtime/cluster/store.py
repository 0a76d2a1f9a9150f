"""The store of a cluster, in Valkey or Redis. ``store.lua`` defines the keys and the atomic commands."""

import hashlib
import re
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import coredis
import msgspec
import trio
from coredis.exceptions import ConnectionError as RedisConnectionError
from coredis.exceptions import RedisError
from coredis.retry import NoRetryPolicy

from webmcp_runtime.cluster.durability import find_durability_problem
from webmcp_runtime.cluster.keyring import Keyring
from webmcp_runtime.cluster.store_connection import build_client_url, describe_connection_errors
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.options import MIB
from webmcp_runtime.service.config import ConfigError
from webmcp_runtime.service.egress.policy import parse_endpoint
from webmcp_runtime.service.storage.health import StoreHealth
from webmcp_runtime.service.storage.interface import RECORD_TTL_SECONDS, DocumentKind, IdempotencyRecord
from webmcp_runtime.util.log import get_logger
from webmcp_runtime.util.resources import load_script

VERSION = "1"
"""The version of the key layout, the stored values and the protocol between nodes."""

_COMMAND_TIMEOUT_SECONDS = 2.0
_MAX_RESPONSE_BYTES = 8 * MIB  # The store runs one command at a time, so a larger write delays every node.
_DEFAULT_PORT = 6379
_EVICTED_REASON = "this node was evicted from the cluster"
_MAX_DEFERRED_COMMANDS = 100_000


class StoreUnavailableError(WebToolError):
    def __init__(self, reason: str = "the cluster's store is unavailable") -> None:
        super().__init__("no_store", f"The request did not run: {reason}. Retry shortly.", retryable=True)


class _StoreRejectedError(Exception):
    """The store responds, but this node must not use it. The message continues "the cluster's store"."""


class _TabHeader(msgspec.Struct):
    id: str


class _SessionHeader(msgspec.Struct):
    """The fields of a saved session that the store indexes in plaintext."""

    tenant: str | None
    tabs: list[_TabHeader]


class ClusterStore:
    """A `Store` that encrypts sessions and response bodies, because both contain cookies or tokens.

    Attributes:
        node_id: This node's id. An evicted node generates a new id, so its delayed commands are rejected.
        endpoints: The store's host and port. It is empty for a Unix socket.
        health: Has a failure from any failed command until the next complete heartbeat.
        on_ownership_lost: Called with a session's id if saving it fails because this node is not its owner.
        request_count: The number of requests sent to the store.
    """

    def __init__(
        self, client: coredis.Redis[bytes], url: str, keyring: Keyring, *, require_durable: bool
    ) -> None:
        self.keyring = keyring
        self.endpoints = [] if url.startswith("unix:") else [parse_endpoint(url, _DEFAULT_PORT)]
        self.health = StoreHealth()
        self.request_count = 0
        self.on_ownership_lost: Callable[[str], None] = lambda _: None
        self._client = client
        self._require_durable = require_durable
        self._needs_verification = False
        self._script = client.register_script(load_script("cluster/store.lua"))
        self._claim_tokens: dict[str, str] = {}
        self._retry_queue: deque[tuple[Any, ...]] = deque(maxlen=_MAX_DEFERRED_COMMANDS)
        self.regenerate_node_id()

    @property
    def token_keys(self) -> list[bytes]:
        return [keys.token_key for keys in self.keyring.entries]

    @property
    def node_key(self) -> str:
        return self.keyring.active.node_key

    def regenerate_node_id(self) -> None:
        self.node_id = f"node_{secrets.token_hex(6)}"

    async def verify_store(self, *, is_startup: bool = False) -> None:
        """Check the store's durability, version and secret, and initialize it if it is empty.

        Raises:
            _StoreRejectedError: A check failed. Errors of the Redis client also propagate.
        """
        if (problem := await find_durability_problem(self._client)) is not None:
            if self._require_durable:
                advice = "Configure it, or set require_durable_store = false to accept the loss of its data"
                raise _StoreRejectedError(f"is not durable: {problem}. {advice}")
            if is_startup:
                get_logger().warning("cluster.store_not_durable", reason=problem)
        arguments: list[Any] = [self.node_id, VERSION, self.keyring.active.secret_check]
        response: Any = await self._script([], ["initialize_cluster", *arguments])
        version, secret_check, is_new = response
        if is_new and not is_startup:
            get_logger().error("cluster.store_lost_data")
        if version.decode() != VERSION:
            raise _StoreRejectedError(f"has version {version.decode()}, not {VERSION}. Run its release")
        if not self.keyring.activate_secret(secret_check):
            raise _StoreRejectedError(
                "has a different secret. Check WEBMCP_RUNTIME_SECRET, which defaults to WEBMCP_RUNTIME_KEY. "
                "To rotate it, set WEBMCP_RUNTIME_PREVIOUS_SECRET to the old value"
            )
        self._needs_verification = False

    def record_failure(self, problem: str) -> StoreUnavailableError:
        """Record that the store has ``problem``, and return the error for the failed request."""
        self._needs_verification = True  # The next connection may be to a restarted or different server.
        self.health.record_failure(f"The cluster's store {problem.rstrip('.')}.")
        return StoreUnavailableError()

    async def execute_script(self, command: str, *arguments: Any) -> Any:
        """Run a command of ``store.lua``. After ``StoreUnavailableError``, it may or may not have run."""
        self.request_count += 1
        problem = f"did not respond within {_COMMAND_TIMEOUT_SECONDS:g} s"
        with trio.move_on_after(_COMMAND_TIMEOUT_SECONDS):
            try:
                if self._needs_verification:
                    await self.verify_store()
                return await self._script([], [command, self.node_id, *arguments])
            except _StoreRejectedError as error:
                problem = str(error)
            except (RedisError, OSError) as error:
                problem = f"failed: {_describe_client_error(error)}"
        raise self.record_failure(problem)

    async def execute_or_defer(self, command: str, *arguments: Any) -> None:
        """Run an idempotent command, or queue it for `run_maintenance` if the store is unavailable."""
        try:
            with trio.CancelScope(shield=True):
                await self.execute_script(command, *arguments)
        except StoreUnavailableError:
            self._retry_queue.append((command, *arguments))

    async def run_maintenance(self) -> None:
        """Retry the deferred commands in order. Redis itself deletes expired records."""
        with suppress(StoreUnavailableError):
            while self._retry_queue:
                deferred = self._retry_queue[0]
                await self.execute_script(*deferred)
                if self._retry_queue and self._retry_queue[0] is deferred:
                    self._retry_queue.popleft()

    async def load_documents(self, kind: DocumentKind) -> dict[str, bytes]:
        """Return the keys, but no sessions: a node acquires those through its heartbeats."""
        fields = await self.execute_script("read_keys") if kind == "key" else []
        return {id.decode(): body for id, body in zip(fields[::2], fields[1::2], strict=True)}

    async def save_document(self, kind: DocumentKind, id: str, body: bytes) -> None:
        if kind == "key":
            await self.execute_script("write_key", id, body)
            return
        header = msgspec.json.decode(body, type=_SessionHeader)
        tab_ids = " ".join(tab.id for tab in header.tabs)
        ciphertext = self.keyring.encrypt_value(id, body)
        if not await self.execute_script("save_session", id, header.tenant or "", tab_ids, ciphertext):
            self.on_ownership_lost(id)
            raise StoreUnavailableError(_EVICTED_REASON)

    async def read_session(self, id: str) -> tuple[str | None, bytes | None] | None:
        """Return a session's tenant id and its body, which is None if it cannot be decrypted.

        Return None instead if this node does not own the session.
        """
        if (fields := await self.execute_script("read_session", id)) is None:
            return None
        tenant_id, ciphertext = (field or b"" for field in fields)
        return tenant_id.decode() or None, self.keyring.decrypt_value(id, ciphertext)

    async def delete_document(self, kind: DocumentKind, id: str) -> None:
        if kind == "key":
            await self.execute_script("write_key", id, "")
        elif not await self.execute_script("delete_session", id):
            raise StoreUnavailableError(_EVICTED_REASON)

    def cancel_deferred_release(self, id: str) -> None:
        """Prevent the retry of a release that timed out, because this node has reacquired the session."""
        with suppress(ValueError):
            self._retry_queue.remove(("release_session", id))

    async def claim_record(self, owner: str, key: str, request_digest: str) -> IdempotencyRecord | None:
        name, token = _build_record_name(owner, key), secrets.token_hex(8)
        try:
            fields = await self.execute_script(
                "claim_record", name, request_digest, token, RECORD_TTL_SECONDS
            )
        except BaseException:
            self._retry_queue.append(("release_record", name, token))
            raise
        if fields is None:
            self._claim_tokens[name] = token
        return self._decode_record(name, fields)

    async def find_record(self, owner: str, key: str) -> IdempotencyRecord | None:
        name = _build_record_name(owner, key)
        return self._decode_record(name, await self.execute_script("find_record", name))

    async def finish_record(self, owner: str, key: str, status: int, body: bytes) -> None:
        name = _build_record_name(owner, key)
        ciphertext = self.keyring.encrypt_value(name, body) if len(body) <= _MAX_RESPONSE_BYTES else b""
        await self.execute_or_defer("finish_record", name, self._claim_tokens.pop(name), status, ciphertext)

    async def release_record(self, owner: str, key: str) -> None:
        name = _build_record_name(owner, key)
        await self.execute_or_defer("release_record", name, self._claim_tokens.pop(name))

    def _decode_record(self, name: str, fields: Any) -> IdempotencyRecord | None:
        if fields is None:
            return None
        request_digest, status, ciphertext, is_node_alive = fields
        body = ciphertext and self.keyring.decrypt_value(name, ciphertext)
        is_running = bool(is_node_alive) and status is None
        return IdempotencyRecord(request_digest.decode(), status and int(status), body, is_running)


def _describe_client_error(error: BaseException) -> str:
    """Omit addresses, because the readiness check is public, and script lines, which vary by command."""
    if isinstance(error, OSError | RedisConnectionError):
        return "it refused or closed the connection"
    return f"{type(error).__name__}: {str(error).partition(' script: ')[0]}"


def _build_record_name(owner: str, key: str) -> str:
    return f"{owner}:{hashlib.sha256(key.encode()).hexdigest()}"


@asynccontextmanager
async def open_cluster_store(
    url: str, cluster_secrets: Sequence[str], *, require_durable: bool = True
) -> AsyncIterator[ClusterStore]:
    """Connect to the store at ``url``.

    Args:
        cluster_secrets: The secret, followed during a rotation by the previous one.

    Raises:
        ConfigError: The store is unreachable or not durable, or has a different version or secret.
    """
    if not re.match(r"(rediss?|valkeys?|unix)://", url):
        raise ConfigError("cluster must be a URL that starts with redis://, rediss:// or unix://.")
    redacted_url = re.sub(r"[^/]*@|\?.*", "", url)
    error: Exception | None = None
    async with AsyncExitStack() as stack:
        try:
            # The default retry policy resends a command that got no response.
            client = coredis.Redis.from_url(
                build_client_url(url),
                retry_policy=NoRetryPolicy(),
                connect_timeout=5,
                stream_timeout=5,
            )
            await stack.enter_async_context(client)
            store = ClusterStore(client, url, Keyring(cluster_secrets), require_durable=require_durable)
            await store.verify_store(is_startup=True)
        except* _StoreRejectedError as group:
            error = ConfigError(f"The cluster's store at {redacted_url} {group.exceptions[0]}.")
        except* (RedisError, OSError, ValueError) as group:
            reason = describe_connection_errors(group)
            error = ConfigError(f"Cannot use the cluster's store at {redacted_url}: {reason}")
        if error is None:
            try:
                yield store
            except Exception as raised:
                error = raised  # The client's task group would wrap it in an ExceptionGroup.
    if error is not None:
        raise error

"""The service's configuration: a TOML file, overridden by environment variables and flags."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from webmcp_runtime.model.options import DEFAULT_SETTLE_TIMEOUT, DEFAULT_TIMEOUT, Dispatch, Limits, Ordering
from webmcp_runtime.model.session_options import Pool
from webmcp_runtime.service.egress.policy import EgressPolicy
from webmcp_runtime.util.origins import parse_origin

ENVIRONMENT_PREFIX = "WEBMCP_RUNTIME_"


class ConfigError(ValueError):
    """The configuration is invalid. The message names the file or variable, and the key."""


class StaticTabConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A tab that the service keeps open, in a session that the operator owns."""

    url: str
    catalog: str | None = None
    storage_state: str | None = None


class RuntimeConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys that are passed to `open_runtime` as keyword arguments."""

    browser: str | None = None
    browser_args: list[str] = []
    headless: bool = True
    connect: list[str] = []
    dispatch: Dispatch = "auto"
    ordering: Ordering = "tool"
    settle_timeout: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = DEFAULT_SETTLE_TIMEOUT
    visuals: bool = False
    rate_limits: dict[str, Annotated[float, msgspec.Meta(gt=0)]] = {}
    pool: Pool = Pool()
    limits: Limits = Limits()


class Config(RuntimeConfig, frozen=True, kw_only=True):
    """The whole configuration.

    Attributes:
        public_url: The URL that clients use, if it differs from the listening address.
        allowed_hosts: Additional values that the ``Host`` header may have.
        allowed_origins: Additional origins whose pages may send requests.
        drain: Seconds that pending calls have to finish after SIGTERM.
        egress: Non-public destinations that every tenant's pages can reach.
        cluster: The URL of the Valkey or Redis server that the nodes share.
        node_url: The URL that other nodes use, if it differs from the listening address.
        lease: Seconds without a heartbeat after which a node's sessions are assigned to other nodes.
        require_durable_store: Reject a cluster's store that can lose a write that it has acknowledged.
    """

    version: Annotated[int, msgspec.Meta(ge=1, le=1)] = 1
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65_535)] = 8750
    public_url: str | None = None
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    state_dir: str | None = None
    drain: Annotated[float, msgspec.Meta(ge=0)] = DEFAULT_TIMEOUT
    egress: list[str] = []
    cluster: str | None = None
    node_url: str | None = None
    lease: Annotated[float, msgspec.Meta(ge=0.5, le=600)] = 4.0
    require_durable_store: bool = True
    tabs: list[StaticTabConfig] = []

    def __post_init__(self) -> None:
        if self.cluster is not None and (self.state_dir or self.tabs):
            raise ValueError("cluster cannot be combined with state_dir or tabs, which are per node")
        urls_by_key = {
            "node_url": [self.node_url] if self.node_url else [],
            "public_url": [self.public_url] if self.public_url else [],
            "allowed_origins": self.allowed_origins,
            "rate_limits": [origin for origin in self.rate_limits if origin != "*"],
            "tabs": [tab.url for tab in self.tabs],
        }
        for key, urls in urls_by_key.items():
            for url in urls:
                try:
                    parse_origin(url)
                except ValueError as error:
                    raise ValueError(f"{key}: {error}") from None
        try:
            EgressPolicy(self.egress)
        except ValueError as error:
            raise ValueError(f"egress: {error}") from None


def load_config(path: Path | None, environment: Mapping[str, str], flags: Mapping[str, Any]) -> Config:
    """Merge the file, ``environment`` and ``flags``, in increasing order of precedence.

    The variable for a nested key such as ``pool.warm`` is ``WEBMCP_RUNTIME_POOL__WARM``. The data is
    validated after each source, so that a ``ConfigError`` names the source of the invalid value.
    """
    source = str(path)
    try:
        data = {} if path is None else tomllib.loads(path.read_text("utf-8-sig"))
        msgspec.convert(data, Config)
        for tab in data.get("tabs", ()):
            tab |= {key: str((path or Path()).parent / tab[key]) for key in tab.keys() - {"url"}}
        for source, text in environment.items():
            *sections, key = source.removeprefix(ENVIRONMENT_PREFIX).lower().split("__")
            if source.startswith(ENVIRONMENT_PREFIX) and [*sections, key][0] in Config.__struct_fields__:
                table = data
                for section in sections:
                    table = table.setdefault(section, {})
                is_toml = text.startswith(("[", "{"))
                table[key] = tomllib.loads(f"value = {text}")["value"] if is_toml else text
                msgspec.convert(data, Config, strict=False)
        source = "the command line"
        data |= {key: value for key, value in flags.items() if value is not None}
        return msgspec.convert(data, Config, strict=False)
    except UnicodeDecodeError:
        reason = "it is not UTF-8. Save it as UTF-8"
    except (OSError, ValueError, TypeError) as error:
        reason = str(error.strerror if isinstance(error, OSError) else error).rstrip(".")
    raise ConfigError(f"Cannot use the settings in {source}: {reason}.")


def read_operator_key(environment: Mapping[str, str], name: str = "KEY") -> str | None:
    """Return the variable ``name``, which is ``KEY`` or ``PREVIOUS_KEY``, or None if it is empty."""
    key = environment.get(f"{ENVIRONMENT_PREFIX}{name}") or None
    if key is not None and not re.fullmatch(r"[!-~]+", key):
        raise ConfigError(f"{ENVIRONMENT_PREFIX}{name} must be printable ASCII with no spaces.")
    return key


def read_cluster_secrets(environment: Mapping[str, str]) -> list[str]:
    """Return the cluster's secret and then, during a rotation, its previous one. Each defaults to a key."""
    if (key := read_operator_key(environment)) is None:
        raise ConfigError(f"All cluster nodes require the same operator key in {ENVIRONMENT_PREFIX}KEY.")
    secret = environment.get(f"{ENVIRONMENT_PREFIX}SECRET") or key
    previous_key = read_operator_key(environment, "PREVIOUS_KEY")
    previous_secret = environment.get(f"{ENVIRONMENT_PREFIX}PREVIOUS_SECRET") or previous_key
    return [secret] if previous_secret is None else [secret, previous_secret]

"""List and call web pages' WebMCP tools across many tabs: validated, in order and at most once."""

from webmcp_runtime.api.catalog import Catalog, Changes
from webmcp_runtime.api.catalog_file import follow_catalog_file, load_catalog
from webmcp_runtime.api.context import WebToolContext
from webmcp_runtime.api.decorator import web_tool
from webmcp_runtime.api.export import export_tool, portable_name
from webmcp_runtime.api.matching import match_path
from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.api.session import Session, Tab
from webmcp_runtime.api.web_tool import WebTool, define_web_tool, web_tool_signature
from webmcp_runtime.errors import (
    BrowserError,
    CatalogError,
    CdpError,
    ConfirmationUnavailableError,
    NavigationError,
    StorageStateError,
    WebToolError,
    WebToolInputError,
)
from webmcp_runtime.events import Event
from webmcp_runtime.local.startup import open_runtime
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.model.locator import Control, Locator, Script
from webmcp_runtime.model.options import Dialog, Limits
from webmcp_runtime.model.result import CallResult
from webmcp_runtime.model.session_options import Pool
from webmcp_runtime.model.statistics import Statistics
lazy from webmcp_runtime.client.runtime import connect_runtime

__all__ = [
    "BrowserError",
    "CallResult",
    "Catalog",
    "CatalogError",
    "CdpError",
    "Changes",
    "ConfirmationUnavailableError",
    "Control",
    "Dialog",
    "Event",
    "Limits",
    "Locator",
    "NavigationError",
    "Pool",
    "Runtime",
    "Script",
    "Session",
    "Statistics",
    "StorageStateError",
    "Tab",
    "Tool",
    "WebTool",
    "WebToolContext",
    "WebToolError",
    "WebToolInputError",
    "connect_runtime",
    "define_web_tool",
    "export_tool",
    "follow_catalog_file",
    "load_catalog",
    "match_path",
    "open_runtime",
    "portable_name",
    "web_tool",
    "web_tool_signature",
]

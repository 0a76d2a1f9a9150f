"""The demo site: an idea board that registers WebMCP tools."""

from .server import serve_demo

__all__ = ["serve_demo"]

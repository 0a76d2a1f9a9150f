"""The console and the live view. Their static files contain no data, so they require no credential."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_PAGE_PATHS = {"index.html": "/", "view.html": "/view"}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_CSP_DIRECTIVES = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # Trusted Types are required and no policy is allowed, so no API can parse a string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "; ".join(_CSP_DIRECTIVES),
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def build_console_routes() -> list[BaseRoute]:
    """Build one route per static file, so that no request path is ever used as a file path."""
    return [_build_route(file) for file in sorted(_STATIC_DIRECTORY.iterdir()) if file.suffix in _MEDIA_TYPES]


def _build_route(file: Path) -> Route:
    body = file.read_bytes()

    async def get_file(_: Request) -> Response:
        return Response(body, headers=_RESPONSE_HEADERS, media_type=_MEDIA_TYPES[file.suffix])

    return Route(_PAGE_PATHS.get(file.name, f"/assets/{file.name}"), get_file)

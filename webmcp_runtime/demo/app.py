"""The ASGI application of the demo site: static files, the session cookie and the API."""

import secrets
from contextlib import aclosing
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from .actions import ACTIONS, BoardAction, LoadBoard
from .board import BoardCache, BoardError

COOKIE_NAME = "idea_board"
COOKIE_LENGTH = 32
MAX_BODY_BYTES = 16 * 1024
# The system's MIME table can map .js to text/plain, which a browser does not run as a module.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def create_app() -> Starlette:
    boards = BoardCache()
    static_paths = Path(__file__).with_name("static").iterdir()
    files = {path.name: path.read_bytes() for path in static_paths if path.suffix in MEDIA_TYPES}

    async def serve_file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in files:
            return PlainTextResponse("Not found", 404)
        response = Response(files[name], media_type=MEDIA_TYPES[Path(name).suffix])
        if name == "index.html" and _get_session_id(request) is None:
            session_id = secrets.token_hex(COOKIE_LENGTH // 2)
            response.set_cookie(COOKIE_NAME, session_id, httponly=True, samesite="lax")
        return response

    async def serve_action(request: Request) -> Response:
        try:
            action = await _read_action(request)
            if (session_id := _get_session_id(request)) is None:
                raise BoardError(403, "The session cookie is missing. Allow cookies and reload the page.")
            with boards.open_board(session_id, create=isinstance(action, LoadBoard)) as board:
                return Response(msgspec.json.encode(action.apply_to(board)), media_type="application/json")
        except BoardError as error:
            return JSONResponse({"error": str(error)}, error.status)

    api_route = Route("/api/{action}", serve_action, methods=["POST"])
    return Starlette(
        routes=[api_route, Route("/", serve_file), Route("/{name}", serve_file)],
        # Rejecting other host names prevents DNS rebinding.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
    )


def _get_session_id(request: Request) -> str | None:
    # Any value of this length is accepted, because cookies ignore ports and two demo servers share one.
    session_id = request.cookies.get(COOKIE_NAME, "")
    return session_id if len(session_id) == COOKIE_LENGTH else None


async def _read_action(request: Request) -> BoardAction:
    if (action_type := ACTIONS.get(request.path_params["action"])) is None:
        raise BoardError(404, f"Unknown action. Expected one of: {', '.join(ACTIONS)}.")
    # A cross-origin request with this content type requires a CORS preflight, which this server rejects.
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise BoardError(415, "Content-Type must be application/json.")
    body = b""
    async with aclosing(request.stream()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise BoardError(413, f"The body exceeds {MAX_BODY_BYTES:,} bytes. Send shorter text.")
    try:
        return msgspec.json.decode(body, type=action_type)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BoardError(400, f"Invalid input: {error}") from None

"""One shop written in React, Vue and Angular, with a shared backend. README.md lists its tools."""

from tests.apps.build import APP_NAMES, build_app
from tests.apps.server import PRODUCTS, AppServer, serve_app

__all__ = ["APP_NAMES", "PRODUCTS", "AppServer", "build_app", "serve_app"]

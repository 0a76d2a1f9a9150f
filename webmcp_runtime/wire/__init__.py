"""The service's protocol, which the server and the remote client share."""

from webmcp_runtime.wire.requests import *  # noqa: F403
from webmcp_runtime.wire.responses import *  # noqa: F403

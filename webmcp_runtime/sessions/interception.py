"""Applies a session's options to each of its targets: user agent, viewport, headers and blocking."""

from urllib.parse import unquote

from webmcp_runtime.cdp import messages as cdp
from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.model.session_options import SessionOptions
from webmcp_runtime.util.origins import get_origin_or_opaque, parse_origin


class RequestInterceptor:
    """Intercepts requests only if the session has ``headers``, ``block`` or proxy credentials."""

    def __init__(self, options: SessionOptions) -> None:
        self._options = options
        self.proxy_auth_failure_count = 0
        self._blocked_resource_types = {name.capitalize() for name in options.block}
        self.header_origins = {
            url if url == "*" else parse_origin(url) for url in options.header_origins or ()
        }

    def allow_header_origin(self, url: str) -> None:
        """Allow headers for an origin that the caller navigates to. They often contain credentials."""
        if self._options.headers and self._options.header_origins is None:
            self.header_origins.add(get_origin_or_opaque(url))

    def configure_target(self, cdp_session: CdpSession, *, is_top_target: bool) -> None:
        options = self._options
        if options.user_agent is not None:
            cdp_session.send("Emulation.setUserAgentOverride", {"userAgent": options.user_agent})
        if options.viewport is not None and is_top_target:
            width, height = options.viewport
            metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            cdp_session.send("Emulation.setDeviceMetricsOverride", metrics)
        has_credentials = bool(options.proxy_parts.username)
        patterns = [{"resourceType": name} for name in self._blocked_resource_types]
        if options.headers or has_credentials:
            patterns = [{"urlPattern": "*"}]
        if patterns:
            cdp_session.on(cdp.RequestPaused, lambda request: self._on_request(cdp_session, request))
            self._handle_auth_challenges(cdp_session)
            cdp_session.send("Fetch.enable", {"patterns": patterns, "handleAuthRequests": has_credentials})

    def _on_request(self, cdp_session: CdpSession, event: cdp.RequestPaused) -> None:
        params: dict[str, object] = {"requestId": event.request_id}
        if event.resource_type in self._blocked_resource_types:
            cdp_session.send("Fetch.failRequest", params | {"errorReason": "BlockedByClient"})
            return
        if self._options.headers and self.header_origins & {"*", get_origin_or_opaque(event.request.url)}:
            pairs = [*event.request.headers.items(), *self._options.headers.items()]
            headers_by_name = {name.lower(): {"name": name, "value": value} for name, value in pairs}
            params["headers"] = list(headers_by_name.values())
        cdp_session.send("Fetch.continueRequest", params)

    def _handle_auth_challenges(self, cdp_session: CdpSession) -> None:
        proxy = self._options.proxy_parts
        last_request_id = None

        def on_challenge(event: cdp.AuthRequired) -> None:
            nonlocal last_request_id
            response = {"response": "CancelAuth"}
            # Send the credentials only to the proxy, and once per request: wrong ones would loop forever.
            if event.auth_challenge.source == "Proxy" and event.request_id == last_request_id:
                self.proxy_auth_failure_count += 1
            elif event.auth_challenge.source == "Proxy":
                last_request_id = event.request_id
                user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
                response = {"response": "ProvideCredentials", "username": user, "password": password}
            params = {"requestId": event.request_id, "authChallengeResponse": response}
            cdp_session.send("Fetch.continueWithAuth", params)

        cdp_session.on(cdp.AuthRequired, on_challenge)

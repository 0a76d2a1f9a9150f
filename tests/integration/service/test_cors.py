"""Requests to the service from a page of another origin, in a real browser."""

import json

from tests.support.helpers import evaluate
from tests.support.mcp import INITIALIZE_PARAMS
from tests.support.service import OPERATOR_KEY, start_service


async def test_page_of_allowed_origin_reads_mcp_session_id_and_uses_it(site):
    async with start_service(allowed_origins=[site.origin]) as service:
        script = f"""
        const post = (method, params, headers) => fetch("{service.url}/mcp", {{
          method: "POST",
          headers: {{Authorization: "Bearer {OPERATOR_KEY}", Accept: "application/json, text/event-stream", "Content-Type": "application/json", ...headers}},
          body: JSON.stringify({{jsonrpc: "2.0", id: 1, method, params}}),
        }});
        async function pingInNewSession() {{
          const {{headers}} = await post("initialize", {json.dumps(INITIALIZE_PARAMS)});
          const response = await post("ping", {{}}, {{"Mcp-Session-Id": headers.get("Mcp-Session-Id")}});
          return {{status: response.status, hasRequestId: response.headers.has("X-Request-Id")}};
        }}"""
        tab = await service.runtime.open_tab(site.page(script))
        assert await evaluate(tab, "pingInNewSession()") == {"status": 200, "hasRequestId": True}

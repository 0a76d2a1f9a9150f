"""HTTP, server-sent events and WebSocket, and the OpenAPI document that describes them."""

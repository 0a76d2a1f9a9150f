"""Subscriptions to the events that a credential can access."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from webmcp_runtime import wire
from webmcp_runtime.events import EventStream
from webmcp_runtime.service.core.context import RequestContext, Subscription


@asynccontextmanager
async def subscribe_events(context: RequestContext, request: wire.Subscribe) -> AsyncIterator[EventStream]:
    """Yield the events of a tab, a session or all accessible sessions. It counts as a pending request."""
    service, router, principal, _ = context

    def subscribe_locally() -> Subscription:
        if request.tab is not None:
            return service.directory.get_tab(principal, request.tab)[1].events()
        if (session_id := request.session or principal.session_id) is not None:
            return service.directory.get_session(principal, session_id).session.events()
        return service.runtime.events() if principal.tenant is None else principal.tenant.events.subscribe()

    subscription = router.subscribe_events(principal, request, subscribe_locally)
    if (tracker := principal.quota_tracker) is not None:
        tracker.begin_request()
    try:
        async with subscription as stream:
            yield stream
    finally:
        if tracker is not None:
            tracker.pending_count -= 1

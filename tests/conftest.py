import functools
import inspect
import os
import queue
import threading
from contextlib import ExitStack, closing

import pytest
import trio
from hypothesis import settings

from tests.apps import serve_app
from tests.site import BROWSER_ARGS, Site
from tests.support.helpers import BackgroundCall, evaluate
from tests.support.service import OPERATOR_KEY, open_api_client, start_service
from webmcp_runtime import Pool, connect_runtime, open_runtime
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.browser.launch import launch_browser

collect_ignore = ["deployment"]  # `make deployment` runs these tests, with the programs that they need.

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Add a timeout to each async test, so that a hang gives a traceback and still closes the browser."""

    def add_timeout(test):
        @functools.wraps(test)
        async def run(**fixtures):
            with trio.fail_after(float(os.environ.get("TEST_SECONDS", 90))):
                await test(**fixtures)

        return run

    # The interface is above the lanes, so one lane is enough for it.
    def is_redundant(item):
        params = getattr(item, "callspec", None) and item.callspec.params
        is_remote = params and params.get("interface") == "service"
        return is_remote and (params.get("dispatch") == "native" or item.get_closest_marker("local_only"))

    items[:] = [item for item in items if not is_redundant(item)]
    for item in items:
        if inspect.iscoroutinefunction(item.obj) and not {"autojump_clock", "mock_clock"} & set(
            item.fixturenames
        ):
            item.obj = add_timeout(item.obj)


@pytest.fixture
def site():
    site = Site()
    yield site
    site.close()


@pytest.fixture
def same_site():
    """Another origin of the same site, whose frames share their parent's renderer process."""
    with closing(Site()) as site:
        yield site


@pytest.fixture
def start_app():
    """Return a function that takes the arguments of `serve_app`, and serves the app until the test ends."""
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(serve_app(name, **options))


@pytest.fixture(scope="session")
def shared_browser():
    """The WebSocket URL of one browser for the whole test run. Each test opens its own sessions in it."""
    endpoints, tests_ended = queue.SimpleQueue(), threading.Event()

    async def run_browser():
        async with launch_browser(find_browser(), args=BROWSER_ARGS, pipe=False) as browser:
            endpoints.put(browser.endpoint)
            await trio.to_thread.run_sync(tests_ended.wait)

    thread = threading.Thread(target=trio.run, args=(run_browser,), daemon=True)
    thread.start()
    yield endpoints.get(timeout=60)
    tests_ended.set()
    thread.join()


@pytest.fixture
def start_runtime():
    return functools.partial(open_runtime, browser_args=BROWSER_ARGS, drain=0, pool=Pool(warm=0))


@pytest.fixture(params=["auto", "native"])
def dispatch(request):
    """The runtime's ``dispatch``. A test selects one lane with `direct_only` or `native_only`."""
    return request.param


@pytest.fixture
def interface():
    """A module whose tests hold for `connect_runtime` too overrides this with `both_interfaces`."""
    return "local"


@pytest.fixture
async def runtime(start_runtime, dispatch, interface, shared_browser):
    """Default settings get a browser of their own. The other variants of a test cover ``connect=`` too."""
    if interface == "local":
        connect = None if dispatch == "auto" else shared_browser
        async with start_runtime(dispatch=dispatch, connect=connect) as runtime:
            yield runtime
    else:
        async with (
            start_service(connect=[shared_browser]) as service,
            connect_runtime(service.url, OPERATOR_KEY) as runtime,
        ):
            yield runtime


@pytest.fixture
async def service():
    async with start_service() as service:
        yield service


@pytest.fixture
def open_page(runtime, site):
    async def open_page(*args, **options):
        return await runtime.open_tab(site.page(*args, **options))

    return open_page


@pytest.fixture
def start_call(nursery):
    return functools.partial(BackgroundCall.start, nursery)


@pytest.fixture
def has_call_signals():
    """Chromium 150 gives its own calls no `signal`, and has no event types for activation and cancellation."""

    async def has_call_signals(tab):
        return await evaluate(tab, "'ToolCancelEvent' in window")

    return has_call_signals


@pytest.fixture
async def api(service):
    async with open_api_client(service) as api:
        yield api

"""The effect of each session option."""

import base64
import json
import struct

import pytest

from tests.site import Site
from tests.support.helpers import capture_error, evaluate, summarize_error, wait_for_event
from webmcp_runtime import NavigationError, Pool


@pytest.fixture
def dispatch():
    return "auto"


def add_header_echo_route(site):
    site.routes["/headers"] = lambda request: (
        200,
        {"Access-Control-Allow-Origin": "*"},
        json.dumps(dict(request.headers)),
    )


async def test_headers_are_sent_only_to_allowed_origins_and_emulation_applies(runtime, site):
    add_header_echo_route(site)
    site.page(path="/redirect", status=302, headers={"Location": f"{site.other_origin}/headers"})
    tab = await runtime.open_tab(
        site.page(), headers={"X-Key": "k"}, user_agent="Custom/1", viewport=(500, 400)
    )

    async def fetch_echoed_headers(url):
        return await evaluate(
            tab, f'fetch("{url}").then(response => response.json()).then(h => [h["X-Key"], h["User-Agent"]])'
        )

    assert await fetch_echoed_headers("/headers") == ["k", "Custom/1"]
    assert (
        await fetch_echoed_headers(f"{site.other_origin}/headers")
        == await fetch_echoed_headers("/redirect")
        == [None, "Custom/1"]
    )
    assert struct.unpack(">II", (await tab.screenshot())[16:24]) == (500, 400)
    await evaluate(tab, 'document.body.style = "margin: 0; height: 900px"')
    assert struct.unpack(">II", (await tab.screenshot(full_page=True))[16:24]) == (500, 900)
    tab = await runtime.open_tab(site.page(), headers={"X-Key": "k"}, header_origins=[site.other_origin])
    assert [
        (await fetch_echoed_headers(origin + "/headers"))[0] for origin in (site.origin, site.other_origin)
    ] == [None, "k"]


async def test_blocked_resource_types_are_not_requested(runtime, site):
    body = "<img src=/a.png><script src=/a.js></script><style>@font-face {font-family: f; src: url(/a.woff)} p {font-family: f}</style><p>x"
    await evaluate(
        await runtime.open_tab(site.page(body=body), block=["image", "font"]),
        "document.fonts.ready.then(() => 0)",
    )
    assert [path for _, path in site.requests if path.startswith("/a.")] == ["/a.js"]


async def test_proxy_applies_to_its_session_only_and_receives_credentials(runtime, site):
    proxy = Site()
    expected_authorization = "Basic " + base64.b64encode(b"me:p@ss").decode()
    proxy.routes["*"] = lambda request: (
        (200, {}, "proxied")
        if request.headers["Proxy-Authorization"] == expected_authorization
        else (407, {"Proxy-Authenticate": "Basic"}, "")
    )
    url = site.page(body="direct")
    try:
        proxied = await runtime.open_tab(url, proxy=f"http://me:p%40ss@127.0.0.1:{proxy.port}")
        assert [
            await evaluate(tab, "document.body.innerText") for tab in (proxied, await runtime.open_tab(url))
        ] == ["proxied", "direct"]
        with pytest.raises(NavigationError, match=f"proxy is http://127.0.0.1:{proxy.port}"):
            await runtime.open_tab(url, proxy=f"http://me:wrong@127.0.0.1:{proxy.port}")
    finally:
        proxy.close()
    with pytest.raises(NavigationError, match=f"PROXY_CONNECTION_FAILED.*{proxy.port}"):
        await runtime.open_tab(url, proxy=proxy.origin)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"proxy": "me:secret@host"}, "'host' must look like"),
        ({"headers": {"A": "1\r\nB: 2"}}, "header 'A'"),
        ({"block": "image"}, "block is a list"),
        ({"viewport": (0, 1)}, "viewport"),
        ({"dialogs": "ignore"}, "dialogs"),
    ],
)
async def test_invalid_session_option_error_names_option(runtime, options, cause):
    with pytest.raises(ValueError, match=cause):
        await runtime.open_session(**options)


async def test_popup_above_popups_limit_is_closed(runtime, site):
    tab = await runtime.open_tab(site.page(), popups=1)
    async with tab.session.events() as events:
        for _ in range(2):
            await tab.cdp(
                "Runtime.evaluate", {"expression": f'void open("{site.page()}")', "userGesture": True}
            )
        await wait_for_event(events, "popup.blocked")
    assert len(tab.session.tabs) == 2


async def test_download_without_directory_is_denied(runtime, site, tmp_path):
    site.routes["/file"] = lambda _: (200, {"Content-Disposition": "attachment; filename=notes.txt"}, "text")
    for directory in (None, tmp_path):
        tab = await runtime.open_tab(
            site.page('register("get", () => void (location.href = "/file"))'), downloads=directory
        )
        async with tab.events() as events:
            await tab.call("get")
            download = (await wait_for_event(events, "download")).data
    while not (tmp_path / download["file"]).exists():
        await evaluate(tab, "sleep(10)")
    assert (download["name"], [path.read_text() for path in tmp_path.iterdir()]) == ("notes.txt", ["text"])


async def test_session_closes_after_idle_timeout_or_lifetime(start_runtime, site):
    async with start_runtime(pool=Pool(warm=0, hung_after=4)) as runtime, runtime.events() as events:
        url = site.page('register("slow", () => sleep(2500)); register("hang", hang)')
        await (await runtime.open_tab(url, idle_timeout=1.5)).call("slow")
        assert "idle" in (await wait_for_event(events, "session.closed")).data["reason"]
        error = await capture_error((await runtime.open_tab(url, lifetime=3)).call("hang"))
        assert summarize_error(error) == ("interrupted", True) and "lifetime" in error.message

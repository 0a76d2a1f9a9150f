"""The standalone live view, in a real browser."""

from tests.support.console import create_open_page_fixture, evaluate_remotely
from tests.support.helpers import evaluate
from tests.support.service import get_viewer_token

open_page = create_open_page_fixture()


async def test_live_view_on_narrow_screen_forwards_input_until_session_ends(open_page, api, site):
    form = """<body style="height: 300vh"><form onsubmit="getBarrier('in').resolve([user.value, pass.value]); return false">
    <input id=user style="margin: 90px"><input id=pass type=password><button>Go</button></form>"""
    url = site.page("onscroll = () => releaseBarrier('scrolled')", form)
    session, tab_path = await api.open_session(url)
    page = await open_page(session["viewer_url"], viewport=(390, 800))
    await page.wait_until(f"document.querySelector('.address')?.textContent == {url!r}")
    assert get_viewer_token(session) not in await evaluate(page.tab, "location.href")
    point = await page.locate_in_screenshot(api, tab_path, "#user")
    assert await evaluate(page.tab, "document.documentElement.scrollWidth") <= 390

    copy_script = "document.oncopy = e => (e.clipboardData.setData('text/plain', 'pasted'), false); document.execCommand('copy')"
    await page.tab.cdp("Runtime.evaluate", {"expression": copy_script, "userGesture": True})
    await page.click_point(point)
    await page.press_keys(*"ada.lovelacx", "Backspace", "e", "Tab", *"P4 ")
    await page.insert_text("пароль🔑")
    paste_event = {
        "type": "keyDown",
        "key": "v",
        "windowsVirtualKeyCode": 86,
        "modifiers": 2,
        "commands": ["paste"],
    }
    await page.tab.cdp("Input.dispatchKeyEvent", paste_event)
    await page.press_keys("!", "Enter")
    assert await evaluate_remotely(api, tab_path, "waitForBarrier('in')") == [
        "ada.lovelace",
        "P4 пароль🔑pasted!",
    ]
    await page.tab.cdp("Input.dispatchMouseEvent", {"type": "mouseWheel", "deltaX": 0, "deltaY": 200} | point)
    assert await evaluate_remotely(api, tab_path, "waitForBarrier('scrolled').then(() => scrollY)") > 0
    await page.press_keys("F2")
    assert await page.get_focused_name() == "Type in the page"

    await evaluate_remotely(api, tab_path, "void (onscroll = () => scrollY || releaseBarrier('top'))")
    for type, offset in (("touchStart", 0), ("touchMove", 60), ("touchMove", 120), ("touchEnd", 120)):
        touch_point = point | {"y": point["y"] + offset}
        await page.tab.cdp("Input.dispatchTouchEvent", {"type": type, "touchPoints": [touch_point]})
    assert await evaluate_remotely(api, tab_path, "waitForBarrier('top').then(() => scrollY)") == 0

    await api.fetch_json("DELETE", f"/v1/sessions/{session['id']}")
    await page.wait_for_text("This session has ended")
    await page.tab.cdp("Runtime.evaluate", {"expression": "location.hash = 'wrong'"})
    await page.wait_for_text("This link is invalid")


async def test_waiting_call_in_live_view_completes_on_decline_or_click(open_page, api, site, start_call):
    tool = {"id": "buy", "description": "d", "target": "#buy", "require_confirmation": True}
    catalog = {"tools": [tool | {"execute": "() => `order ${log.push(1)}`"}]}
    body = """<button id=buy style="margin: 120px">Buy</button>
    <form toolname=note tooldescription=d><input name=text><button>Send</button></form>"""
    session, tab_path = await (await api.create_tenant(site)).open_session(
        site.page("", body), catalog=catalog
    )
    agent_api = api.with_credential(session["agent_token"])
    page = await open_page(session["viewer_url"])

    for name, instruction in (("note", "Submit the form"), ("buy", "Click the control")):
        declined_call = await start_call(agent_api.fetch_error, "POST", f"{tab_path}/calls", {"tool": name})
        await page.wait_for_text(instruction)
        await page.click_control("Decline")
        assert (await declined_call.wait())["code"] == "cancelled"
        await page.wait_for_removal(".requests article")

    confirmed_call = await start_call(agent_api.fetch_json, "POST", f"{tab_path}/calls", {"tool": "buy"})
    await page.wait_for_text("Click the control")
    assert not confirmed_call.done.is_set()
    await page.click_point(await page.locate_in_screenshot(api, tab_path, "#buy"))
    assert (await confirmed_call.wait())["value"] == "order 1"

"""Drives the service's console and live view with trusted input, as a user would."""

import json
from contextlib import suppress

import pytest
import trio

from tests.support.helpers import evaluate
from tests.support.user_input import press_key
from webmcp_runtime import CdpError, Locator

KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "F2": 113}
POLL_SECONDS = 0.03
MAX_TAB_PRESSES = 40


class PageDriver:
    def __init__(self, tab):
        self.tab = tab

    async def wait_until(self, expression):
        """Return the first truthy value of `expression`."""
        while True:
            with suppress(CdpError):  # The page is reloading.
                if value := await evaluate(self.tab, expression):
                    return value
            await trio.sleep(POLL_SECONDS)

    async def wait_for_text(self, text, selector="body"):
        await self.wait_until(f"document.querySelector({selector!r})?.innerText.includes({json.dumps(text)})")

    async def wait_for_removal(self, selector):
        await self.wait_until(f"!document.querySelector({selector!r})")

    async def count_elements(self, selector):
        return await evaluate(self.tab, f"document.querySelectorAll({selector!r}).length")

    async def wait_for_control(self, target):
        """Scroll `target` into view. A string is a button name, unless it starts with # or a dot."""
        if isinstance(target, str) and target[0] not in "#.":
            target = Locator("button", target)
        while not (controls := await self.tab.locate(target)):
            await trio.sleep(POLL_SECONDS)
        await self.tab.cdp("DOM.scrollIntoViewIfNeeded", {"backendNodeId": controls[0].backend_node_id})
        return (await self.tab.locate(target))[0]

    async def click_control(self, target):
        control = await self.wait_for_control(target)
        await self.click_point({"x": control.x + control.width / 2, "y": control.y + control.height / 2})

    async def click_point(self, point):
        for type in ("mousePressed", "mouseReleased"):
            event = {"type": type, "button": "left", "clickCount": 1}
            await self.tab.cdp("Input.dispatchMouseEvent", event | point)

    async def locate_in_screenshot(self, api, tab_path, selector):
        """Return the point of the live screenshot that shows the center of a control of the remote page."""
        [control] = (await api.fetch_json("POST", f"{tab_path}/locate", {"target": selector}))["controls"]
        canvas = await self.wait_for_control(".viewport canvas")
        scale = canvas.width / await evaluate(self.tab, "document.querySelector('canvas').width")
        return {
            "x": canvas.x + (control["x"] + control["width"] / 2) * scale,
            "y": canvas.y + (control["y"] + control["height"] / 2) * scale,
        }

    async def press_keys(self, *keys):
        for key in keys:
            text = key if len(key) == 1 else ""
            await press_key(self.tab, key, KEY_CODES.get(key, 0), "\r" if key == "Enter" else text)

    async def insert_text(self, text):
        await self.tab.cdp("Input.insertText", {"text": text})

    async def get_focused_name(self):
        return await evaluate(
            self.tab, "document.activeElement.ariaLabel ?? document.activeElement.innerText"
        )

    async def focus_with_tab_key(self, name):
        for _ in range(MAX_TAB_PRESSES):
            await self.press_keys("Tab")
            if (await self.get_focused_name()).startswith(name):
                return
        raise AssertionError(f"{name!r} has no focus after {MAX_TAB_PRESSES} presses of the Tab key")


def create_open_page_fixture():
    """Return a fixture that opens a page of the service outside its sessions, and asserts no page errors."""

    @pytest.fixture
    async def open_page(service):
        tabs = []

        async def open_page(path, viewport=(1400, 1000)):
            session = await service.runtime.open_session(viewport=viewport)
            tabs.append(await session.open_tab(path if "://" in path else service.url + path))
            return PageDriver(tabs[-1])

        yield open_page
        assert [error for tab in tabs for error in tab.errors()] == []

    return open_page


async def evaluate_remotely(api, tab_path, expression):
    """Evaluate `expression` in a tab of the service."""
    params = {"expression": expression, "awaitPromise": True, "returnByValue": True}
    response = await api.fetch_json(
        "POST", f"{tab_path}/cdp", {"method": "Runtime.evaluate", "params": params}
    )
    return response["result"].get("value")

"""Trusted mouse and keyboard input, which a page cannot distinguish from a user's."""

from tests.support.helpers import evaluate


async def click_element(tab, selector):
    """Click the center of the only element that matches `selector`."""
    [control] = await tab.locate(selector)
    point = {"x": control.x + control.width / 2, "y": control.y + control.height / 2}
    for type in ("mousePressed", "mouseReleased"):
        await tab.cdp("Input.dispatchMouseEvent", {"type": type, "button": "left", "clickCount": 1, **point})


async def press_key(tab, key, key_code, text=""):
    params = {"key": key, "windowsVirtualKeyCode": key_code, "text": text}
    for type in ("keyDown", "keyUp"):
        await tab.cdp("Input.dispatchKeyEvent", {"type": type, **params})


async def type_text(tab, selector, text):
    """Replace the text of the field that matches `selector`."""
    script = f'{{ const field = document.querySelector("{selector}"); field.focus(); field.select() }}'
    await evaluate(tab, script)
    await (tab.cdp("Input.insertText", {"text": text}) if text else press_key(tab, "Delete", 46))

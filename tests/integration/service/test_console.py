"""The console, in a real browser."""

import json
import re

from tests.support.console import create_open_page_fixture, evaluate_remotely
from tests.support.helpers import evaluate
from tests.support.service import OPERATOR_KEY
from webmcp_runtime import Locator
from webmcp_runtime.service.core.persistence import restore_session

MARKUP_PAYLOAD = "<img src=x class=injected onerror=alert(1)>"
TOOLS_SCRIPT = """register("echo", input => input, {annotations: {readOnlyHint: true}, inputSchema: {type: "object",
  required: ["word"], properties: {word: {type: "string"}, times: {type: "integer", minimum: 1},
  size: {enum: ["s", 2]}, loud: {type: "boolean"}, tags: {type: "array"}, unused: {type: "string"}}}});
register("stall", waitForever, {inputSchema: {type: "object", oneOf: [{required: []}]}});"""

open_page = create_open_page_fixture()


async def test_static_files_without_credential_are_served_with_strict_policy(api):
    anonymous_api = api.with_credential(None)
    for path in ("/", "/view"):
        response = await anonymous_api.send_request("GET", path)
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and response.headers["referrer-policy"] == "no-referrer"
        for asset in re.findall(r'(?:src|href)="(.*?)"', response.text):
            assert (await anonymous_api.send_request("GET", f"/{asset}")).status_code == 200
    for path in ("/assets/wire.d.ts", "/assets/..%2f__init__.py"):
        assert (await anonymous_api.fetch_error("GET", path))["status"] == 404


async def test_console_with_only_keyboard_signs_in_opens_session_and_calls_tool(open_page, api, site):
    page = await open_page("/")
    await page.wait_for_text("Sign in")
    await page.press_keys(*"wrong", "Enter")
    error = await api.with_credential("wrong").fetch_error("GET", "/v1/whoami")
    await page.wait_for_text(error["message"], "#sign-in-error")
    await page.press_keys(*OPERATOR_KEY, "Enter")
    await page.wait_for_text("serving", "#browsers")
    await page.focus_with_tab_key("Sessions")
    await page.press_keys("Enter")
    await page.focus_with_tab_key("URL for a new session")
    await page.insert_text(site.page(TOOLS_SCRIPT))
    await page.press_keys("Enter")
    await page.wait_for_text("read-only", "#tools")
    await page.focus_with_tab_key("echo")
    await page.press_keys("Enter")
    await page.wait_for_text("word")
    await page.press_keys("Tab", *"hi", "Tab", "3", "Tab", "2", "Tab", "f", "Tab", *"[1]")
    await page.focus_with_tab_key("Call")
    await page.press_keys("Enter")
    result = await page.wait_until("document.querySelector('.outcome pre')?.textContent")
    assert json.loads(result) == {"word": "hi", "times": 3, "size": 2, "loud": False, "tags": [1]}

    await page.click_control("Sign out")
    await page.wait_for_text("Sign in")
    assert OPERATOR_KEY not in await evaluate(
        page.tab, "JSON.stringify([sessionStorage, localStorage, document.cookie])"
    )


async def test_call_form_after_user_edit_shows_edited_input(open_page, api, site):
    script = """document.addEventListener("DOMContentLoaded", () => document.body.innerHTML =
      "<form toolname=send tooldescription=d><input name=city><button>Send</button></form>");
    addEventListener("submit", event => (event.preventDefault(), event.respondWith(Promise.resolve(1))));"""
    _, tab_path = await api.open_session(site.page(script))
    page = await open_page(f"/#{OPERATOR_KEY}")
    await page.click_control("Sessions")
    await page.click_control(".tool > summary")
    await page.click_control("Call")
    await page.wait_for_control(Locator("button", "Decline"))
    await evaluate_remotely(
        api, tab_path, "document.forms[0].city.value = 'Leeds'; document.forms[0][1].click()"
    )
    await page.wait_for_text('The user changed the input: { "city": "Leeds" }', ".outcome")


async def test_call_form_with_raw_json_shows_each_outcome(open_page, api, site):
    _, tab_path = await api.open_session(site.page(TOOLS_SCRIPT))
    echo = next(
        tool for tool in (await api.fetch_json("GET", f"{tab_path}/tools"))["tools"] if tool["name"] == "echo"
    )
    page = await open_page(f"/#{OPERATOR_KEY}")
    await page.click_control("Sessions")
    assert OPERATOR_KEY not in await evaluate(page.tab, "location.href")
    await page.click_control(".tool:first-child > summary")
    await page.click_control(".signature summary")
    await page.wait_for_text(echo["signature"])
    await page.click_control(Locator("checkbox", "Raw JSON"))
    for text, expected in (
        ("{", "is not JSON"),
        ('{"word": 1}', "string"),
        ('{"word": "w", "times": 9007199254740993}', "9007199254740993"),
        ('{"word": "raw"}', '"raw"'),
    ):
        await evaluate(
            page.tab,
            "(textarea => (textarea.focus(), textarea.select()))(document.querySelector('.tool textarea'))",
        )
        await page.insert_text(text)
        await page.click_control("Call")
        await page.wait_for_text(expected, ".outcome")


async def test_call_form_on_cancel_shows_cancelled_error(open_page, api, site):
    await api.open_session(site.page(TOOLS_SCRIPT))
    page = await open_page(f"/#{OPERATOR_KEY}")
    await page.click_control("Sessions")
    await page.wait_for_text("stall", "#tools")
    await page.click_control(".tool:last-child > summary")
    await page.wait_for_control(".tool:last-child textarea")
    await page.click_control("Call")
    await page.click_control("Cancel")
    await page.wait_for_text("cancelled", ".tool:last-child .outcome")


async def test_sessions_page_opens_and_closes_tabs_and_sessions(open_page, api, site):
    session, tab_path = await api.open_session(site.page(TOOLS_SCRIPT))
    page = await open_page(f"/#{OPERATOR_KEY}")
    await page.click_control("Sessions")
    await page.wait_for_text("echo", "#tools")
    await page.click_control("#tab-url")
    await page.insert_text(site.page('register("second", () => 1)'))
    await page.press_keys("Enter")
    await page.wait_for_text("second", "#tools")
    await page.wait_for_control(".viewport canvas")
    await page.click_control(".tab-strip button")
    await page.wait_for_text("echo", "#tools")
    await page.wait_for_control(".viewport canvas")
    await page.click_control("Close tab")
    await page.wait_for_removal(".tab-strip > :nth-child(2)")
    assert (await api.fetch_error("GET", tab_path))["status"] == 404
    await page.click_control("Close session")
    await page.click_control("#confirm-button")
    await page.wait_for_text("No sessions yet")
    assert (await api.fetch_error("GET", f"/v1/sessions/{session['id']}"))["status"] == 404


async def test_call_log_after_many_calls_is_bounded_and_keeps_failures(open_page, api, site):
    _, tab_path = await api.open_session(site.page(TOOLS_SCRIPT))
    page = await open_page(f"/#{OPERATOR_KEY}")
    await page.wait_for_text("Live", "#connection")
    await api.fetch_error("POST", f"{tab_path}/calls", {"tool": "echo", "input": {}})
    for _ in range(6):
        await api.fetch_json(
            "POST", f"{tab_path}/bulk-calls", {"tool": "echo", "inputs": [{"word": "w"}] * 500}
        )
    await page.wait_for_text("3,001 since", "#log-count")
    assert await page.count_elements("#log tr") == 100
    await page.wait_for_text("3,001", "#tiles")
    await page.wait_until("document.querySelector('#latency .line').getAttribute('d')")
    await page.wait_until("document.querySelector('#rate .y-axis span').textContent.length > 2")
    await page.click_control("#log-failed")
    await page.wait_for_text("invalid_input", "#log")
    assert await page.count_elements("#log tr") == 1


async def test_tenant_key_from_console_grants_access_until_revoked(open_page, api, site):
    await api.open_session(site.page(path="/operators"))
    operator_page = await open_page(f"/#{OPERATOR_KEY}")
    await operator_page.click_control("Keys")
    await operator_page.click_control("#key-name")
    await operator_page.insert_text(MARKUP_PAYLOAD)
    await operator_page.press_keys("Tab", "Tab")
    await operator_page.insert_text(site.origin)
    await operator_page.press_keys("Enter")
    secret = await operator_page.wait_until("document.querySelector('#secret pre')?.textContent")
    await operator_page.wait_for_text(MARKUP_PAYLOAD, "#key-list")
    await api.with_credential(secret).open_session(site.page(path="/tenants"))

    tenant_page = await open_page(f"/#{secret}")
    await tenant_page.wait_for_text("Call log")
    assert not re.search("Keys|Browsers", await evaluate(tenant_page.tab, "document.body.innerText"))
    await tenant_page.click_control("Sessions")
    await tenant_page.wait_for_text("/tenants", "#session-list")
    assert await tenant_page.count_elements("#session-list li") == 1

    await operator_page.click_control("Revoke")
    await operator_page.click_control("Cancel")
    await operator_page.wait_for_removal("#confirm[open]")
    assert len((await api.fetch_json("GET", "/v1/keys"))["keys"]) == 1
    await operator_page.click_control("Revoke")
    await operator_page.click_control("Revoke key")
    await operator_page.wait_for_removal("#key-list tr")
    await tenant_page.wait_for_text("Sign in")


async def test_approval_with_markup_from_page_shows_text_and_accepts_decisions(
    open_page, api, site, start_call
):
    script = f"""const text = {MARKUP_PAYLOAD!r};
    register("pay", () => text, {{title: text, description: text, annotations: {{consequentialHint: true}},
      inputSchema: {{type: "object", properties: {{[text]: {{description: text, enum: [text]}}}}}}}})"""
    session, tab_path = await (await api.create_tenant(site)).open_session(site.page(script))
    agent_api = api.with_credential(session["agent_token"])
    page = await open_page(f"/#{OPERATOR_KEY}")
    await page.wait_for_text("Live", "#connection")
    await agent_api.fetch_error("POST", f"{tab_path}/calls", {"tool": MARKUP_PAYLOAD, "timeout": 0.05})
    await page.wait_for_text(MARKUP_PAYLOAD, "#log")
    await page.click_control("Sessions")
    await page.wait_for_text(MARKUP_PAYLOAD, "#tools")

    input = {"amount": 1250, "to": "a\u202eb"}
    declined_call = await start_call(
        agent_api.fetch_error, "POST", f"{tab_path}/calls", {"tool": "pay", "input": input}
    )
    for text in (MARKUP_PAYLOAD, '"amount": 1250', r"a\u202eb", site.origin):
        await page.wait_for_text(text, ".requests")
    await page.click_control("Decline")
    error = await declined_call.wait()
    assert (error["code"], error["may_have_run"]) == ("cancelled", False)
    await page.wait_for_removal(".requests article")

    await page.click_control(".tool > summary")
    await page.wait_for_text(MARKUP_PAYLOAD, ".tool form")
    await page.click_control("Call")
    await page.click_control("Approve")
    await page.wait_for_text(MARKUP_PAYLOAD, ".outcome")
    assert await page.count_elements(".injected") == 0


async def test_console_with_corrupt_session_shows_its_error_and_closes_it(open_page, service):
    await restore_session(service, "ses_corrupt", b"{")
    page = await open_page(f"/#{OPERATOR_KEY}")
    await page.wait_for_text("serving", "#browsers")
    await page.focus_with_tab_key("Sessions")
    await page.press_keys("Enter")
    await page.wait_for_text("The stored session is corrupt", "#live")
    await page.click_control("#session-actions .danger")
    await page.click_control("#confirm .danger")
    await page.wait_for_text("No sessions yet")
    assert not service.directory.failed_sessions

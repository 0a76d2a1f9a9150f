"""Submissions of a `<form toolname>` that load no document in the form's frame."""

import pytest

from tests.support.helpers import capture_error, direct_only, evaluate, summarize_error

DOWNLOAD_HEADERS = {"Content-Disposition": "attachment; filename=report.csv"}


def build_form(attributes):
    return f"<form toolname=send tooldescription=d toolautosubmit {attributes}><input name=q></form>"


def list_queries(site):
    return [path.partition("?")[2] for _, path in site.requests if "?" in path]


@pytest.mark.parametrize(("target", "outcome"), [("_self", "no_navigation"), ("frame", "other_frame")])
async def test_form_with_204_response_reports_each_submission(open_page, site, target, outcome):
    form = build_form(f"action={site.page(status=204)} target={target}")
    tab = await open_page(body=f"{form}<iframe name=frame></iframe>")
    for query in "ab":
        result = await tab.call("send", {"q": query})
        assert (result.value, result.navigated) == ({"submitted": True, "outcome": outcome}, False)
    assert list_queries(site) == ["q=a", "q=b"]


@pytest.mark.parametrize("target", ["_self", "frame"])
async def test_form_with_download_response_reports_the_file(open_page, site, target):
    form = build_form(f"action={site.page(headers=DOWNLOAD_HEADERS)} target={target}")
    tab = await open_page(body=f"{form}<iframe name=frame></iframe>")
    first, second = [(await tab.call("send", {"q": query})).value for query in "ab"]
    assert first.pop("file") != second.pop("file")
    assert first == second == {"submitted": True, "outcome": "download", "name": "report.csv"}


@pytest.mark.parametrize("target", ["_blank", "results"])
async def test_form_with_new_tab_target_reports_the_new_tab(open_page, site, target):
    tab = await open_page(body=build_form(f"action={site.page(blocked_by='response')} target={target}"))
    assert (await tab.call("send", {"q": "a"})).value == {"submitted": True, "outcome": "new_tab"}
    await site.wait_for_request("response")
    assert list_queries(site) == ["q=a"]


async def test_form_with_dialog_method_reports_the_return_value(open_page):
    form = "<form toolname=send tooldescription=d method=dialog><button value=yes>Yes</button></form>"
    tab = await open_page(body=f"<dialog open id=dialog>{form}</dialog>")
    result = await tab.call("send", submit=True)
    assert result.value == {"submitted": True, "outcome": "dialog_closed", "return_value": "yes"}
    assert await evaluate(tab, "dialog.open") is False


async def test_form_intercepted_by_a_router_reports_the_url(open_page, site):
    tab = await open_page("navigation.onnavigate = event => event.intercept()", build_form("action=/results"))
    expected = {"submitted": True, "outcome": "same_document", "url": f"{site.origin}/results?q=a"}
    assert (await tab.call("send", {"q": "a"})).value == expected


@pytest.mark.parametrize("policy", ["form-action 'none'", "sandbox allow-scripts allow-same-origin"])
async def test_form_blocked_by_content_security_policy_fails(open_page, site, policy):
    headers = {"Content-Security-Policy": policy}
    tab = await open_page(body=build_form(f"action={site.page()}"), headers=headers)
    error = await capture_error(tab.call("send", {"q": "a"}))
    assert (error.code, "blocks the submission" in error.message) == ("failed", True)
    assert list_queries(site) == []


async def test_form_with_pending_response_times_out_instead_of_reporting_no_navigation(open_page, site):
    tab = await open_page(body=build_form(f"action={site.page(blocked_by='response')}"))
    assert summarize_error(await capture_error(tab.call("send", {"q": "a"}, timeout=2))) == ("timeout", True)


@direct_only
@pytest.mark.parametrize("change", ["form.q.disabled = true", "form.remove()", "form.reset()"])
async def test_form_that_changes_while_it_responds_returns_its_result(open_page, site, change):
    script = f"""const form = document.forms[0];
        form.onsubmit = event => {{
          event.preventDefault();
          event.respondWith(fetch("/first").then(() => {{ {change} }}).then(() => fetch("/second")).then(() => "saved"));
        }}"""
    tab = await open_page(script, build_form(""))
    assert (await tab.call("send", {"q": "a"})).value == "saved"

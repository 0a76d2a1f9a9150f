"""The `submit` option through HTTP, the command line and load steps. An agent token may not set it."""

import json

import pytest

from tests.support.cli import run_cli
from webmcp_runtime.load import Journey, Load, Scenario, Step, run_load

FORM = '<form toolname="order" tooldescription="d"><input name="item"><button>Order</button></form>'
SCRIPT = """document.forms[0].onsubmit = event => {
    event.preventDefault();
    event.respondWith(fetch(`/ordered/${event.target.elements.namedItem("item").value}`).then(() => ({ordered: true})));
}"""


@pytest.fixture
def url(site):
    return site.page(SCRIPT, FORM)


def list_orders(site):
    return [path for _, path in site.requests if path.startswith("/ordered/")]


async def test_http_submit_is_allowed_for_owner_and_forbidden_for_agent_token(api, site, url):
    session, tab = await api.open_session(url)
    single = {"tool": "order", "input": {"item": "a"}, "submit": True}
    bulk = {"tool": "order", "inputs": [{"item": "b"}, {"item": "c"}], "submit": True}
    for route, body in (("calls", single), ("bulk-calls", bulk)):
        error = await api.with_credential(session["agent_token"]).fetch_error("POST", f"{tab}/{route}", body)
        assert (error["status"], error["may_have_run"]) == (403, False)
        await api.fetch_json("POST", f"{tab}/{route}", body)
    assert list_orders(site) == ["/ordered/a", "/ordered/b", "/ordered/c"]


def test_cli_call_with_submit_prints_form_result(site, url):
    process = run_cli("call", url, "order", '{"item": "a"}', "--submit")
    assert process.returncode == 0, process.stderr
    assert (json.loads(process.stdout), list_orders(site)) == ({"ordered": True}, ["/ordered/a"])


def test_cli_call_with_zero_settle_timeout_prints_no_timeout_message(site):
    url = site.page('register("save", () => (setTimeout(() => {}, 50), 1))')
    process = run_cli("call", url, "save", "--settle-timeout=0")
    assert (process.returncode, process.stdout.strip(), process.stderr) == (0, "1", "")


async def test_load_journey_through_routes_with_submit_step_places_every_order(start_runtime, start_app):
    app = start_app("react")
    customer = {"name": "Test Customer", "email": "customer@example.test", "address": "1 Test Road"}
    steps = [
        Step(call="search_products", input={"query": "boots"}),
        Step(call="open_product", input={"id": "boots"}),
        Step(call="add_to_cart", input={}),
        Step(call="open_cart", input={}),
        Step(call="start_checkout", input={"payment": "card"}),
        Step(call="pay_by_card", input=customer, submit=True),
    ]
    load = Load(rate=1, duration=2, grace=60)
    async with start_runtime() as runtime:
        report = await run_load(
            runtime, Scenario(url=app.get_url(), journeys=[Journey(steps=steps)], load=load)
        )
    assert (report.calls, report.ok, len((await app.fetch_state())["orders"])) == (12, 12, 2)

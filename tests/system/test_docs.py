"""Run or parse every example in the manual, and check its links."""

import ast
import importlib.util
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema_rs
import msgspec
import pytest
import trio

import webmcp_runtime
from tests.site import BROWSER_ARGS
from tests.support import ROOT
from tests.support.service import OPERATOR_KEY
from webmcp_runtime.api.catalog_file import CatalogFile
from webmcp_runtime.api.web_tool import ToolOptions
from webmcp_runtime.cli import _build_app
from webmcp_runtime.demo import serve_demo
from webmcp_runtime.load.scenario.file import read_scenario
from webmcp_runtime.service.config import load_config

PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "protocols/*.md", "tests/*/README.md")
    for path in sorted(ROOT.glob(pattern))
]
PAGES_WITH_PYTHON_TESTS = {
    "README.md",
    "docs/defined-tools-reference.md",
    "docs/defined-tools.md",
    "docs/getting-started.md",
    "docs/guarantees.md",
    "docs/load.md",
    "docs/operations.md",
    "docs/python.md",
    "docs/service.md",
    "docs/single-page-apps.md",
    "tests/apps/README.md",
}
DOCUMENTED_DEMO_URL = "http://localhost:8000"
DOCUMENTED_SERVICE_URL = "http://localhost:8750"


def read_examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


def read_prose(page):
    return re.sub(r"^```.*?^```", "", (ROOT / page).read_text("utf-8"), flags=re.S | re.M)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def replace_urls(source, actual_urls):
    """Replace the host and port of each documented URL, which an example can give without a scheme."""
    for documented_url, actual_url in actual_urls.items():
        address = actual_url.removeprefix("http://").rstrip("/")
        source = source.replace(documented_url.removeprefix("http://"), address)
    return source


async def run_python_examples(page, actual_urls=frozendict(), **namespace):
    """Run the Python examples of `page` in order, in one namespace, and return that namespace."""
    examples = read_examples(page, "python")
    assert examples, f"{page} has no Python example."
    for example in examples:
        code = compile(replace_urls(example, actual_urls), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if "trio.run(" in example:
            await trio.to_thread.run_sync(exec, code, namespace)
        elif inspect.iscoroutine(coroutine := eval(code, namespace)):
            await coroutine
    return namespace


async def run_shell_script(script, **environment):
    """Run `script` in bash until its first failing command, and return its stdout."""
    command = [sys.executable, "-m", "webmcp_runtime"]
    browser_flags = [f"--browser-arg={arg}" for arg in BROWSER_ARGS]
    prelude = f'webmcp-runtime() {{ {shlex.join(command)} "$@" {shlex.join(browser_flags)}; }}\n'
    process = await trio.run_process(
        ["bash", "-e", "-o", "pipefail", "-c", prelude + script],
        capture_stdout=True,
        env=os.environ | environment,
    )
    return process.stdout.decode()


@pytest.fixture(autouse=True)
def restrict_examples_to_loopback(monkeypatch, start_runtime):
    monkeypatch.setattr(webmcp_runtime, "open_runtime", start_runtime)


@pytest.fixture
async def demo_urls(nursery):
    """Serve the demo site, and return the mapping from its documented URL to its actual URL."""
    return {DOCUMENTED_DEMO_URL: await nursery.start(serve_demo)}


@pytest.fixture
async def demo_tab(start_runtime, demo_urls):
    async with start_runtime() as runtime:
        yield await runtime.open_tab(demo_urls[DOCUMENTED_DEMO_URL])


def test_every_page_with_python_examples_has_test():
    assert {page for page in PAGES if read_examples(page, "python")} == PAGES_WITH_PYTHON_TESTS


async def test_readme_example_adds_idea(demo_urls, capsys):
    await run_python_examples("README.md", demo_urls)
    output = capsys.readouterr().out
    assert "'add_idea'" in output and "'title': 'Paint a mural'" in output


async def test_getting_started_examples_print_documented_output(demo_urls, demo_tab, capsys):
    await run_python_examples("docs/getting-started.md", demo_urls, tab=demo_tab)
    assert capsys.readouterr().out == "".join(read_examples("docs/getting-started.md", "text"))


async def test_getting_started_commands_succeed(demo_urls):
    script = read_examples("docs/getting-started.md", "sh")[-1]
    assert "Paint a mural" in await run_shell_script(replace_urls(script, demo_urls))


async def test_python_api_examples_print_expected_output(demo_urls, demo_tab, capsys):
    await run_python_examples("docs/python.md", demo_urls, tab=demo_tab)
    assert capsys.readouterr().out.splitlines() == [
        "2 ideas",
        *["Plant a hedge", "Repair the fence", "invalid_input", "Dig a pond"],
        *["call.started list_ideas", "call.ended list_ideas", "42"],
    ]


@pytest.mark.parametrize("page", ["docs/guarantees.md", "docs/defined-tools-reference.md"])
async def test_demo_tab_example_assertions_pass(page, demo_tab):
    assert "assert " in "".join(read_examples(page, "python"))
    await run_python_examples(page, tab=demo_tab)


async def test_single_page_app_example_places_order(start_runtime, start_app, capsys):
    app = start_app("react", latency=0.01)
    async with start_runtime() as runtime:
        await run_python_examples("docs/single-page-apps.md", tab=await runtime.open_tab(app.get_url()))
    [order] = (await app.fetch_state())["orders"]
    assert order["lines"] == [{"product": "boots", "quantity": 3, "size": "M"}]
    route_line, order_line = capsys.readouterr().out.splitlines()
    assert route_line.startswith(f"{app.origin}/products/boots ['add_to_cart',")
    assert "'quantity': 3" in order_line


async def test_test_apps_example_passes(start_runtime, start_app):
    namespace = await run_python_examples("tests/apps/README.md")
    [example_test] = [value for name, value in namespace.items() if name.startswith("test_")]
    async with start_runtime() as runtime:
        await example_test(runtime, start_app)


async def test_defined_tools_guide_assertions_pass(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert "assert " in "".join(read_examples("docs/defined-tools.md", "python"))
    await run_python_examples("docs/defined-tools.md")


async def test_operations_example_calls_tool_with_saved_login(site, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cookie = {"name": "login", "value": "1", "domain": "127.0.0.1"}
    Path("login.json").write_text(json.dumps({"cookies": [cookie]}))
    url = site.page('register("check_stock", ({sku}) => `${sku} for ${document.cookie}`)')
    await run_python_examples("docs/operations.md", url=url)
    assert "A1 for login=1" in capsys.readouterr().out


async def test_load_python_scenario_passes(site, capsys):
    site.page(path="/products/A1")
    url = site.page('register("search", () => ({items: [{sku: "A1"}]}))')
    [source] = read_examples("docs/load.md", "python")
    source = source.replace("http://localhost:3000/", url)
    shortened_source = source.replace('"1s", "3s"', "0").replace("users=8", "users=1, duration=2")
    namespace = {}
    exec(shortened_source, namespace)
    await namespace["main"]()
    assert capsys.readouterr().out.startswith("True ") and ("GET", "/products/A1") in site.requests


def test_load_toml_scenario_is_valid(tmp_path):
    (tmp_path / "accounts.csv").write_text("\n".join(["account", *"abcdefgh"]))
    (tmp_path / "logins").mkdir()
    for account in "abcdefgh":
        (tmp_path / f"logins/{account}.json").write_text('{"cookies": []}')
    path = tmp_path / "shop.toml"
    path.write_text(*read_examples("docs/load.md", "toml"))
    assert len(read_scenario(path).storage_states) == 8


async def test_service_python_example_adds_idea(service, demo_urls, monkeypatch, capsys):
    monkeypatch.setenv("WEBMCP_RUNTIME_KEY", OPERATOR_KEY)
    await run_python_examples("docs/service.md", demo_urls | {DOCUMENTED_SERVICE_URL: service.url})
    assert f"Paint a mural {service.url}/view#" in capsys.readouterr().out


@pytest.mark.skipif(
    not (shutil.which("curl") and shutil.which("jq")), reason="The example needs curl and jq."
)
async def test_service_curl_example_adds_idea(service, demo_urls):
    [script] = [example for example in read_examples("docs/service.md", "sh") if "curl" in example]
    script = replace_urls(script, demo_urls | {DOCUMENTED_SERVICE_URL: service.url})
    output = await run_shell_script(script, WEBMCP_RUNTIME_KEY=OPERATOR_KEY, no_proxy="127.0.0.1")
    assert '"name":"add_idea"' in output and '"title":"Paint a mural"' in output


def test_service_toml_configuration_is_valid(tmp_path):
    path = tmp_path / "service.toml"
    path.write_text(*read_examples("docs/service.md", "toml"))
    config = load_config(path, {}, {})
    assert (config.pool.browsers, config.tabs[0].catalog) == (4, str(tmp_path / "shop.toml"))


@pytest.mark.parametrize("page", PAGES)
def test_shell_toml_and_json_examples_have_valid_syntax(page):
    for script in read_examples(page, "sh"):
        subprocess.run(["bash", "-n"], input=script.encode(), check=True)
    for document in read_examples(page, "toml"):
        tomllib.loads(document)
    for document in read_examples(page, "json"):
        json.loads(document)


def test_cli_accepts_every_documented_command():
    script = "\n".join(example for page in PAGES for example in read_examples(page, "sh")).replace("\\\n", "")
    commands = re.findall(r"^(?:.*\| )?webmcp-runtime ([^#&|\n]+)", script, re.M)
    assert len(commands) > 10
    for command in commands:
        _build_app().parse_args(shlex.split(command))


def test_documented_make_targets_and_modules_exist():
    prose = "\n".join(map(read_prose, PAGES))
    script = "\n".join(example for page in PAGES for example in read_examples(page, "sh"))
    documented_targets = {*re.findall(r"`make ([\w-]+)", prose), *re.findall(r"^make ([\w-]+)", script, re.M)}
    actual_targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.M)
    assert documented_targets - set(actual_targets) == set()
    modules = re.findall(r"python -m ([\w.]+)", prose + script)
    assert [module for module in modules if importlib.util.find_spec(module) is None] == []


def test_defined_tools_reference_lists_every_option():
    prose = read_prose("docs/defined-tools-reference.md")
    assert [option for option in ToolOptions.__annotations__ if f"\n| `{option}` |" not in prose] == []


def test_catalog_schema_is_current_and_accepts_example_catalog():
    schema = json.loads((ROOT / "protocols/catalog.schema.json").read_bytes())
    assert schema == msgspec.json.schema(CatalogFile), "Run: python -m scripts.generate_protocols"
    catalog = tomllib.loads((ROOT / "examples/shop/catalog.toml").read_text("utf-8"))
    assert jsonschema_rs.is_valid(schema, catalog)
    assert not jsonschema_rs.is_valid(schema, catalog | {"tool": []})


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve_to_files_and_headings(page):
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []

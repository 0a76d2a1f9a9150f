"""Saving and loading a session's cookies and local storage."""

import json

import pytest

from tests.support.helpers import direct_only, evaluate
from webmcp_runtime import StorageStateError

STORAGE_STATE = {
    "cookies": [
        {"name": "id", "value": "7", "domain": "127.0.0.1", "path": "/", "expires": -1, "httpOnly": False, "secure": False, "sameSite": "Lax"},
        {"name": "other", "value": "x", "domain": ".shop.example", "path": "/a", "expires": -1, "httpOnly": True, "secure": True, "sameSite": "None"},
    ],
    "origins": [{"origin": "https://shop.example", "localStorage": [{"name": "k", "value": '"); é'}]}],
}  # fmt: skip


@pytest.fixture
def dispatch():
    return "auto"


async def test_storage_state_is_saved_with_mode_600_and_restored_in_new_session(runtime, site, tmp_path):
    path, url = (
        tmp_path / "state.json",
        site.page("const initialState = [document.cookie, localStorage.added]"),
    )
    tab = await runtime.open_tab(url, storage_state=STORAGE_STATE)
    assert await evaluate(tab, "localStorage.added = 1; initialState") == ["id=7", None]
    await tab.session.save_storage_state(path)
    saved = json.loads(path.read_text())
    assert sorted(saved["cookies"], key=str) == sorted(STORAGE_STATE["cookies"], key=str)
    assert saved["origins"] == [
        *STORAGE_STATE["origins"],
        {"origin": site.origin, "localStorage": [{"name": "added", "value": "1"}]},
    ]
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [path])

    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    restored_tab = await runtime.open_tab(url, storage_state=path)
    assert await evaluate(restored_tab, "[initialState, history.length]") == [["id=7", "1"], 2]
    assert not [request for request in site.requests if "restore" in request[1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"cookies": [', "line 1"),
        ('{"name": "a package"}', "`cookies`"),
        ('[{"name": "a"}]', "Expected `object`"),
        ('{"cookies": [{"name": "a", "value": 1, "domain": "a"}]}', r"cookies\[0\].value"),
        ('{"cookies": [], "origins": [{"origin": "shop"}]}', "not an origin"),
        ('{"cookies": [], "version": 2}', "version"),
    ],
)
async def test_invalid_storage_state_file_error_includes_path_and_cause(runtime, tmp_path, content, cause):
    path = tmp_path / "state.json"
    path.write_text(content)
    with pytest.raises(StorageStateError, match=rf"state\.json: .*{cause}"):
        await runtime.open_session(storage_state=path)
    assert (path.read_text(), runtime.sessions) == (content, [])


async def test_rejected_cookie_and_unwritable_path_raise_storage_state_error(runtime, tmp_path):
    with pytest.raises(StorageStateError, match="'a;b' for 'shop'"):
        await runtime.open_session(
            storage_state={"cookies": [{"name": "a;b", "value": "", "domain": "shop"}]}
        )
    assert runtime.statistics().browsers[0].sessions == 0
    with pytest.raises(StorageStateError, match="absent"):
        await (await runtime.open_session()).save_storage_state(tmp_path / "absent" / "state.json")


@direct_only
async def test_local_storage_write_before_cross_site_navigation_is_saved(runtime, site):
    urls = [site.page(), site.page(origin=site.other_origin)]
    tab = await runtime.open_tab(urls[0])
    for index in range(1, 7):
        origin = await evaluate(
            tab, f"localStorage.clear(); for (let i = 0; i < 2000; i++) localStorage.key{index} = i; origin"
        )
        await tab.navigate(urls[index % 2])
        saved = {
            entry["origin"]: entry["localStorage"] for entry in (await tab.session.storage_state())["origins"]
        }
        assert saved.get(origin) == [{"name": f"key{index}", "value": "1999"}]

"""The browser's command line."""

from pathlib import Path

from webmcp_runtime.browser.flags import build_browser_flags


def build_flags(*args, root=False):
    return build_browser_flags(Path("profile"), headless=True, pipe=True, root=root, args=args)


def test_browser_flags_user_features_are_merged_and_take_precedence():
    merged = build_flags("--enable-features=A,Translate", "--disable-features=B", "--enable-features=C")
    [enabled] = [flag for flag in merged if flag.startswith("--enable-features=")]
    [disabled] = [flag.partition("=")[2].split(",") for flag in merged if "--disable-features=" in flag]
    assert enabled == "--enable-features=WebMCP,SkipListAccountsWithoutGaiaCookies,A,Translate,C"
    assert {"B", "MediaRouter"} <= set(disabled)
    assert "Translate" not in disabled


def test_browser_flags_disable_sandbox_only_for_root():
    assert "--no-sandbox" in build_flags(root=True)
    assert "--no-sandbox" not in build_flags(root=False)

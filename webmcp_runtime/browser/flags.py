"""The browser's command line."""

from collections.abc import Sequence
from pathlib import Path

from webmcp_runtime.errors import BrowserError

_COMMON_FLAGS = (
    # A hung or crashed site must not affect another site. The headless shell does not isolate by default.
    "--site-per-process",
    # A page restored from that cache reports its tools before its navigation, and its frames' not at all.
    "--disable-back-forward-cache",
    # The runtime creates its own contexts and tabs, so an initial tab would waste a renderer.
    "--no-startup-window",
    # Tools must run at full speed in background tabs.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    # Otherwise Chromium ignores pushState and navigations after 200 in ten seconds, without an error.
    "--disable-ipc-flooding-protection",
    # A tool runs without user activation, so window.open would return null. The session limits popups.
    "--disable-popup-blocking",
    # Otherwise input events that arrive before a document's first rendered frame are dropped.
    "--allow-pre-commit-input",
    # Unbranded builds enable experimental features that released Chrome does not have.
    "--disable-field-trial-config",
    # Screenshot colors must not depend on the host's display profile.
    "--force-color-profile=srgb",
    # On Windows, a browser that relaunches itself exits the process that the runtime supervises.
    "--do-not-de-elevate",
    "--edge-skip-compat-layer-relaunch",
    # Chrome for Testing's sampling profiler can crash the browser process on Windows.
    "--disable-stack-profiler",
    # Disable traffic and work that no page requested.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-crash-reporter",
    "--disable-client-side-phishing-detection",
    "--disable-domain-reliability",
    "--disable-default-apps",
    "--disable-component-extensions-with-background-pages",
    "--metrics-recording-only",
    # No user is present to respond to a prompt.
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-search-engine-choice-screen",
    "--disable-hang-monitor",
    "--disable-prompt-on-repost",
    "--password-store=basic",
    "--use-mock-keychain",
    # A container's /dev/shm is 64 MB by default, and renderers crash when it fills.
    "--disable-dev-shm-usage",
)

# --in-process-gpu and an in-process network service would each save a process, but then one page that
# crashed either would terminate the browser and all of its sessions.
_HEADLESS_FLAGS = ("--headless", "--mute-audio", "--hide-scrollbars")

_ENABLED_FEATURES = (
    "WebMCP",
    # Prevents a request to accounts.google.com at startup.
    "SkipListAccountsWithoutGaiaCookies",
)

_DISABLED_FEATURES = (
    # With it, each navigation swaps the RenderFrameHost, and drops a reply that was sent just before.
    "RenderDocument",
    # An http: URL must load as requested, without an upgrade to https: or a warning page.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    # Both restart or abort requests while Fetch interception adds a session's headers.
    "AcceptCHFrame",
    "AvoidCorsURLLoaderRestartOnRedirect",
    # After a navigation, it displays the previous document and suppresses input until the first paint.
    "PaintHolding",
    # Unrelated tabs of one site would share a renderer, and one tab's infinite loop would block the others.
    "ProcessPerSiteUpToMainFrameThreshold",
    # A tab has only emulated focus, so its fullscreen requests would be rejected.
    "SuppressFullscreenFromUnfocusedView",
    # Causes intermittent ERR_NO_BUFFER_SPACE on Windows.
    "TcpPortRandomizationWin",
    # A spare renderer serves one browser context, and the next tab is usually in a new one.
    "SpareRendererForSitePerProcess",
    # A full Chromium, even headless, preloads these in a renderer for each window: about 40 MB a session.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "WebUIReloadButton",
    "PreloadTopChromeWebUI",
    # Services that contact Google or scan the local network.
    "Translate",
    "MediaRouter",
    "OptimizationHints",
    "AutofillServerCommunication",
    "NetworkTimeServiceQuerying",
    "AimEnabled",
    "PreconnectToSearch",
)


def build_browser_flags(
    profile: Path, *, headless: bool, pipe: bool, root: bool, args: Sequence[str] = ()
) -> list[str]:
    """Return the runtime's flags followed by the user's ``args``, which take precedence.

    Chromium uses only the last ``--enable-features`` and ``--disable-features``, so each pair is merged.
    """
    enabled: list[str] = []
    disabled: list[str] = []
    other_args: list[str] = []
    for arg in args:
        name, _, value = arg.partition("=")
        if name == "--enable-features":
            enabled += filter(None, value.split(","))
        elif name == "--disable-features":
            disabled += filter(None, value.split(","))
        elif name == "--user-data-dir":
            raise BrowserError(
                "--user-data-dir cannot be set: a launched browser gets a temporary profile. "
                "To use your own profile, start the browser yourself and connect to it."
            )
        else:
            other_args.append(arg)
    return [
        f"--user-data-dir={profile}",
        "--remote-debugging-pipe" if pipe else "--remote-debugging-port=0",
        *_COMMON_FLAGS,
        *(_HEADLESS_FLAGS if headless else ()),
        # Chromium cannot start its sandbox as root. For other users it stays enabled.
        *(["--no-sandbox"] if root else ()),
        "--enable-features=" + _merge_features(_ENABLED_FEATURES, enabled, excluded=disabled),
        "--disable-features=" + _merge_features(_DISABLED_FEATURES, disabled, excluded=enabled),
        *other_args,
    ]


def _merge_features(defaults: Sequence[str], added: Sequence[str], excluded: Sequence[str]) -> str:
    return ",".join(dict.fromkeys([*(name for name in defaults if name not in excluded), *added]))

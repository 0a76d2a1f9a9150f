"""Bundles an app with esbuild, and caches the output by a hash of its inputs."""

import hashlib
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

APPS_DIRECTORY = Path(__file__).parent
ROOT = APPS_DIRECTORY.parent.parent
CACHE_DIRECTORY = ROOT / ".cache" / "apps"

_ESBUILD_ARGUMENTS = {
    "react": ["main.jsx", "--jsx=automatic"],
    "vue": [
        "main.js",
        "--alias:vue=vue/dist/vue.esm-bundler.js",  # This build includes the template compiler.
        "--define:__VUE_OPTIONS_API__=false",
        "--define:__VUE_PROD_DEVTOOLS__=false",
        "--define:__VUE_PROD_HYDRATION_MISMATCH_DETAILS__=false",
    ],
    "angular": ["main.ts", "--define:ngDevMode=false"],
}
APP_NAMES = tuple(_ESBUILD_ARGUMENTS)


@cache
def build_app(name: str, *, production: bool = False) -> Path:
    """Return the directory that holds the app's `main.js` and its lazy chunks.

    React's StrictMode runs effects twice only if `production` is false.
    """
    mode = "production" if production else "development"
    arguments = [*_ESBUILD_ARGUMENTS[name], "--bundle", "--splitting", "--format=esm", "--minify"]
    arguments += [f'--define:process.env.NODE_ENV="{mode}"', f"--conditions={mode}", "--log-level=warning"]
    output_directory = CACHE_DIRECTORY / f"{name}-{_hash_inputs(name, arguments)}"
    if output_directory.exists():
        return output_directory
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE_DIRECTORY) as temporary_directory:
        staging_directory = Path(temporary_directory, "output")
        command = [ROOT / "node_modules/.bin/esbuild", *arguments, f"--outdir={staging_directory}"]
        subprocess.run(command, cwd=APPS_DIRECTORY / name, check=True)
        try:
            staging_directory.rename(output_directory)
        except OSError:
            # The rename is atomic, so an existing directory is another process's complete build.
            if not output_directory.exists():
                raise
    return output_directory


def _hash_inputs(name: str, arguments: list[str]) -> str:
    sources = [*(APPS_DIRECTORY / name).iterdir(), *(APPS_DIRECTORY / "shared").iterdir()]
    installed_versions = ROOT / "node_modules/.package-lock.json"
    digest = hashlib.sha256(repr(arguments).encode())
    for path in [*sorted(sources), installed_versions]:
        digest.update(path.name.encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()[:16]

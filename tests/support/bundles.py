"""Bundles npm libraries as classic scripts, for test pages that are written inline."""

import subprocess
from functools import cache

from tests.support import ROOT


def _bundle_source(source, *arguments):
    command = [ROOT / "node_modules/.bin/esbuild", "--bundle", "--minify", *arguments]
    return subprocess.run(command, input=source, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


@cache
def bundle_react():
    """Return a script that defines the globals `React` and `ReactDOM`."""
    return _bundle_source(b"""window.React = require("react");
        window.ReactDOM = {...require("react-dom"), ...require("react-dom/client")};""")


@cache
def bundle_vue():
    """Return a script that defines the global `Vue`, with the template compiler."""
    return _bundle_source(b'window.Vue = require("vue/dist/vue.esm-browser.prod.js");')


@cache
def bundle_angular():
    """Return a script that defines the global `Angular`, with the JIT compiler."""
    source = b"""require("@angular/compiler");
        window.Angular = {...require("@angular/core"), ...require("@angular/platform-browser")};"""
    return _bundle_source(source, "--define:ngDevMode=false")

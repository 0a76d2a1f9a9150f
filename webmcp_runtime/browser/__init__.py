"""Finds, installs, launches and stops Chromium. This package does not use CDP.

Import from the modules, so that launching a browser does not import the installer.
"""

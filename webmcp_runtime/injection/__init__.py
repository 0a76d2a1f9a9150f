"""Registers defined tools in pages, and executes their calls."""

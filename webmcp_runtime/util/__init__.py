"""Utilities that are independent of browsers and tools."""

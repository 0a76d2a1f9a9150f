"""Implements the public API against a running service."""

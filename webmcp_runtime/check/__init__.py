"""Checks of a site's tools: lint rules, snapshots and their differences, and probes with invalid input."""

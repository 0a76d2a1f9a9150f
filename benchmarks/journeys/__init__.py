"""Seeded multi-step journeys through the shop in tests/apps, checked against a model of the shop."""

"""Measurements of a load test: bounded statistics, their collection, and thresholds on them."""

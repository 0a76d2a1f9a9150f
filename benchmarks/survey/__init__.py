"""Measures the latency of small and large operations through every interface."""

"""Egress filtering: the addresses that a session's pages may connect to, and the proxy that enforces it."""

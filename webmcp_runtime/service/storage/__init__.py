"""Persistent storage for keys, sessions and idempotency records."""

"""Several services that act as one. Valkey or Redis stores the shared state, and nodes forward requests."""

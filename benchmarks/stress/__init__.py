"""A stress test that uses the pages' logs to verify that each call completes once and runs at most once."""

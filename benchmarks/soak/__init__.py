"""A soak test of logged-in sessions under faults, which checks for lost calls, repeated calls and leaks."""

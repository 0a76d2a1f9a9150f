"""The state and the background tasks that all operations share."""

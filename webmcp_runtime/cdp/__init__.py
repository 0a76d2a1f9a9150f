"""A Chrome DevTools Protocol client: the pipe transport, flat sessions and typed messages."""

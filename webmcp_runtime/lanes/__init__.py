"""The lanes that execute a call to a site's tool: the direct lane, the native lane and the form lane."""

"""The handlers of the service's operations. A handler's docstring is its summary in the OpenAPI document."""

# Importing a module registers its operations.
from webmcp_runtime.service.operations import admin, calls, sessions, tabs, viewer  # noqa: F401

"""Animates a call that has already run, with the cursor of ``cursor.js``."""

from typing import Any

from webmcp_runtime.dom.fields import fill_fields, select_scalar_values
from webmcp_runtime.dom.locate import locate_by_convention
from webmcp_runtime.dom.scope import DomScope
from webmcp_runtime.model.signature import SignatureFields


async def replay_call(scope: DomScope, tool: SignatureFields, input: dict[str, Any]) -> None:
    """Move the cursor over the fields of ``input`` and the control of ``tool``, without writing to them."""
    if controls := await locate_by_convention(scope, tool.name, tool.title, is_exhaustive=False):
        scope.send_call("cursor.startAnimation")
        values = select_scalar_values(input, {})
        await fill_fields(scope, controls[0], values, {}, tool.input_schema, visuals=True, write=False)
        await scope.call("cursor.showClick", controls[0])
        scope.send_call("cursor.endAnimation")

"""Calls to the JavaScript modules in a document's isolated world, and the lifetime of their handles."""

from functools import cache
from itertools import count
from typing import Any, Self

from webmcp_runtime.cdp.world import ObjectHandle
from webmcp_runtime.page.document import Document
from webmcp_runtime.util.resources import build_call_expression, load_script

DOM_MODULES = frozendict(
    formDom="lanes/form_dom.js", controls="dom/controls.js", cursor="dom/cursor.js", fields="dom/fields.js"
)
"""The path of each module that this package calls, in dependency order."""

_CALL_METHOD = "(module, method, ...args) => modules[module][method](...args)"
_scope_numbers = count(1)


@cache
def build_modules_source(paths: frozendict[str, str], token: str) -> str:
    """Return a script that adds each module in ``paths`` to the global ``modules``, unless it is present.

    A module's file is a function of ``token``, and can use the modules that precede it.
    """
    # An element whose id is "modules" is a property of the window's prototype chain.
    statements = ["globalThis.modules = Object.hasOwn(globalThis, 'modules') ? modules : {};"]
    for name, path in paths.items():
        statements.append(f"modules.{name} ??= {build_call_expression(load_script(path), token)};")
    return "\n".join(statements)


class DomScope:
    """Calls a document's modules, and owns the resulting element handles until `release` or the block's end.

    A ``method`` parameter names a module and one of its functions, such as ``cursor.showClick``.
    """

    def __init__(self, document: Document) -> None:
        self.document = document
        self.id = f"scope {next(_scope_numbers)}"
        self._has_handles = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @property
    def object_group(self) -> str:
        """The CDP object group for new handles. Reading it makes `release` send a command."""
        self._has_handles = True
        return self.id

    async def call(self, method: str, *arguments: object) -> Any:
        """Call ``method``, and return its JSON result."""
        return await self.document.world.call(_CALL_METHOD, *method.split("."), *arguments)

    async def query_elements(self, method: str, *arguments: object) -> list[ObjectHandle]:
        """Call ``method``, and return a handle for each element of its result."""
        world = self.document.world
        return await world.call_for_handles(self.object_group, _CALL_METHOD, *method.split("."), *arguments)

    def send_call(self, method: str, *arguments: object) -> None:
        """Call ``method`` without waiting for its result, if the isolated world exists."""
        if not self.document.is_closed and self.document.world.unique_context_id is not None:
            self.document.world.send_call(_CALL_METHOD, [*method.split("."), *arguments])

    async def resolve_node(self, backend_node_id: int) -> ObjectHandle:
        """Return a handle in the isolated world for a CDP backend node id."""
        return await self.document.world.resolve_node(backend_node_id, self.object_group)

    def release(self) -> None:
        """Release every handle that this scope has created so far."""
        if self._has_handles:
            self._has_handles = False
            self.document.cdp_session.send("Runtime.releaseObjectGroup", {"objectGroup": self.id})

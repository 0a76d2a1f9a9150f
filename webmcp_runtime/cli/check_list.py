"""The list of checks that `doctor` and `demo` print."""

import msgspec
from rich.text import Text

from webmcp_runtime.cli.errors import CommandError
from webmcp_runtime.cli.output import print_json
from webmcp_runtime.cli.tables import console, print_grid, render_status, render_text


class Check(msgspec.Struct, frozen=True):
    name: str
    ok: bool
    detail: str
    fix: str | None = None


class CheckList:
    """Collects checks, and prints each one immediately unless ``json`` is set."""

    def __init__(self, *, json: bool) -> None:
        self._checks: list[Check] = []
        self._is_json = json

    def print_heading(self, text: str) -> None:
        if not self._is_json:
            console.print(Text("\n") + render_text(text, "bold"))

    def add(self, name: str, detail: str, *, ok: bool = True, fix: str | None = None) -> None:
        """Record a check. ``fix`` is kept only if the check failed."""
        self._checks.append(check := Check(name, ok, detail, None if ok else fix))
        if not self._is_json:
            rows = [[render_status(ok=ok), Text(name, "cyan"), render_text(detail)]]
            if check.fix:
                rows.append([Text(), Text("Fix", "yellow"), render_text(check.fix)])
            print_grid(rows, widths=(4, 15))

    def print_outcome(self, next_step: str, failure_advice: str = "", **json_fields: object) -> None:
        """Print the JSON summary, or ``next_step`` on success. Raise ``CommandError`` if a check failed."""
        failed_names = [check.name for check in self._checks if not check.ok]
        if self._is_json:
            print_json({"ok": not failed_names, "checks": self._checks, **json_fields})
        if failed_names:
            raise CommandError(f"Failed checks: {', '.join(failed_names)}. {failure_advice}".rstrip())
        self.print_heading(next_step)

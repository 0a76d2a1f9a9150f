"""The exceptions that the public API raises."""

from typing import Any


class WebToolError(Exception):
    """A call ended without a result.

    Attributes:
        code: ``invalid_input``, ``unavailable``, ``failed``, ``timeout``, ``cancelled``, ``interrupted``,
            ``needs_user``, ``overloaded``, ``too_large``, or a code that the site chose.
        message: The cause and the fix. It can contain untrusted text from the page.
        retryable: Repeating the call is safe, and may succeed.
        may_have_run: False only when the tool certainly did not start.
        reason: A more specific cause than ``code``, if there is one, such as ``page_reset``.
    """

    def __init__(
        self,
        code: str,
        message: str,
        retryable: bool = False,
        may_have_run: bool = False,
        reason: str | None = None,
    ) -> None:
        super().__init__(code, message, retryable, may_have_run)
        self.reason = reason
        self.code = code
        self.message = message
        self.retryable = retryable
        self.may_have_run = may_have_run

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"

    def to_json(self) -> dict[str, Any]:
        """Return the fields as every interface reports them. ``reason`` is omitted if it is None."""
        fields = {
            "code": self.code,
            "message": self.message,
            "retryable": self.retryable,
            "may_have_run": self.may_have_run,
        }
        return fields if self.reason is None else fields | {"reason": self.reason}


class WebToolInputError(WebToolError):
    """The input fails the tool's schema."""

    @classmethod
    def for_tool(cls, tool: str, violations: str) -> WebToolInputError:
        return cls("invalid_input", f"Invalid input for {tool}: {violations}")


class ConfirmationUnavailableError(WebToolError):
    """A tool needs confirmation, and the page has no single control to confirm on."""

    REASON = "confirmation_unavailable"


class CatalogError(ValueError):
    """A catalog or its file is invalid. The catalog in use is unchanged."""


class StorageStateError(ValueError):
    """A storage state could not be read or saved. The file is unchanged."""


class BrowserError(Exception):
    """A browser could not be found, installed, started or reached."""


class BrowserStartError(BrowserError):
    """A browser process did not start. ``output`` is the end of its stderr, and may be empty."""

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(cause, output)
        self.output = output
        self.detail = f"{cause} Its last output:\n{output}" if output else cause

    def __str__(self) -> str:
        return f"{self.detail}\nRun `webmcp-runtime doctor` to check the setup."


class NavigationError(Exception):
    """A URL did not load."""


class CdpError(Exception):
    """The browser rejected a command."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.code = code


class CdpClosedError(CdpError):
    """A command's target or connection closed before the response arrived."""

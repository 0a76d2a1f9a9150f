"""Exceptions that end a command with one message and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager


class CommandError(Exception):
    """The command failed."""

    exit_status = 1


class UsageError(CommandError):
    """An argument, or a file that an argument names, is invalid."""

    exit_status = 2


@contextmanager
def convert_errors(*error_types: type[Exception], into: type[CommandError] = UsageError) -> Iterator[None]:
    """Re-raise an exception of ``error_types`` as ``into``, with the same message."""
    try:
        yield
    except error_types as error:
        raise into(str(error)) from None

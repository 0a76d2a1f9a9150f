"""Adapts the store's URL to the Redis client, and explains the client's connection errors."""

import re
import ssl
from urllib.parse import parse_qs, urlsplit


def build_client_url(url: str) -> str:
    """Return ``url`` with a scheme that coredis accepts, and for TLS, with hostname verification.

    By default, coredis accepts a trusted certificate for any hostname.
    """
    url = re.sub("^valkey", "redis", url)
    options = parse_qs(query := urlsplit(url).query)
    is_configured = "ssl_check_hostname" in options or options.get("ssl_cert_reqs") == ["none"]
    if url.startswith("rediss://") and not is_configured:
        return f"{url.removesuffix('?')}{'&' if query else '?'}ssl_check_hostname=true"
    return url


def describe_connection_errors(group: ExceptionGroup[Exception]) -> str:
    """Return the cause of a failure to connect, followed by a sentence of advice."""
    if (error := _find_certificate_error(group)) is not None:
        return (
            f"its certificate is invalid: {error.verify_message.rstrip('.')}. Use the hostname in the "
            "certificate, and for a private CA, add ?ssl_ca_certs=FILE to the URL."
        )
    advice = "Put the password in the URL" if "Authentication" in repr(group) else "Check the URL"
    return f"{str(group.exceptions[0]).rstrip('.')}. {advice}."


def _find_certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return next(filter(None, map(_find_certificate_error, causes)), None)

"""The keys that are derived from a cluster's secret and, during a rotation, from its previous secret."""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class DerivedKeys(NamedTuple):
    """The keys of one secret.

    Attributes:
        secret_check: Identifies the secret in the store.
        node_key: The credential with which nodes authenticate to each other.
    """

    token_key: bytes
    secret_check: bytes
    node_key: str
    cipher: AESGCM


def _derive_keys(secret: str) -> DerivedKeys:
    root_key = hashlib.scrypt(secret.encode(), salt=b"webmcp-runtime cluster", n=2**14, r=8, p=1)
    token_key, secret_check, node_key, cipher_key = (
        hmac.digest(root_key, label, "sha256") for label in (b"tokens", b"check", b"nodes", b"storage")
    )
    return DerivedKeys(token_key, secret_check, f"node.{node_key.hex()}", AESGCM(cipher_key))


class Keyring:
    """Accepts the keys of every secret, and signs and encrypts with those of the active secret.

    Attributes:
        entries: The keys of each secret, with the active secret's first.
        preferred_check: The check value of the first configured secret. The store activates that secret
            when every node prefers it.
    """

    def __init__(self, configured_secrets: Sequence[str]) -> None:
        self.entries = [_derive_keys(secret) for secret in dict.fromkeys(configured_secrets)]
        self.preferred_check = self.entries[0].secret_check

    @property
    def active(self) -> DerivedKeys:
        return self.entries[0]

    def activate_secret(self, secret_check: bytes) -> bool:
        """Activate the secret that has ``secret_check``. Return False if there is none."""
        self.entries.sort(key=lambda keys: keys.secret_check != secret_check)
        return self.active.secret_check == secret_check

    def encrypt_value(self, name: str, plaintext: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self.active.cipher.encrypt(nonce, plaintext, name.encode())

    def decrypt_value(self, name: str, ciphertext: bytes) -> bytes | None:
        """Return None if ``ciphertext`` is corrupt, or its secret is no longer configured."""
        for keys in self.entries:
            with suppress(InvalidTag, ValueError):
                return keys.cipher.decrypt(
                    ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:], name.encode()
                )
        return None

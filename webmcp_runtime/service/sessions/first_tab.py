"""The id of the first tab that is ever opened in a session."""

import hashlib


def compute_first_tab_id(session_id: str) -> str:
    """Derive the id from ``session_id``, so that every node recognizes the tab without stored state."""
    return f"tab_{hashlib.sha256(session_id.encode()).hexdigest()[:16]}"

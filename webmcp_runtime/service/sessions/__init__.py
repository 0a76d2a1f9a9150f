"""The service's sessions: ownership, approvals, lookup, and their stored and replicated forms."""

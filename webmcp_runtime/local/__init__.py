"""The implementation of ``api`` that controls browsers in this process."""

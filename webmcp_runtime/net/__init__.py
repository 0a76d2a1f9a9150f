"""Network transports that are not specific to CDP."""

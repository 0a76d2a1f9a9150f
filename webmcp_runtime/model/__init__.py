"""Value types that every layer shares: options, tool definitions and results."""

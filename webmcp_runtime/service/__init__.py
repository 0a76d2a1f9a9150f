"""The runtime as a multi-tenant service. Each operation is defined once, and every transport exposes it."""

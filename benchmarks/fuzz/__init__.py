"""A seeded fuzzer for every protocol that the service accepts."""

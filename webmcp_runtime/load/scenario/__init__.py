"""The definition of a load test: its model, data files, templates and validation."""

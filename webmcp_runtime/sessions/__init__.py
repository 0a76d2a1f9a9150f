"""Supervises sessions and tabs: checkpoints, crash recovery and migration between browsers."""

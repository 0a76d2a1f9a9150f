"""The state of a tab: its CDP targets, frames, documents and tools, and its navigations."""

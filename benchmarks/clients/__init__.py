"""The measured clients, each of which runs in its own process. `worker.py` describes their protocol."""

"""Finds, fills and highlights elements from a document's isolated world."""

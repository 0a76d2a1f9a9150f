"""Browser instances, their browser contexts, and the pool that supervises them."""

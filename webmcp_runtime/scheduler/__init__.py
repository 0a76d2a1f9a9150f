"""Call order, deadlines and backpressure, independent of any browser."""

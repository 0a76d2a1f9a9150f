"""Virtual users, and the executors that schedule their iterations. An iteration runs one journey."""

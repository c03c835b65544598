"""The stateful parts of the sampler: what to read when, and what to remember."""

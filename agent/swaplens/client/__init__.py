"""Where a command gets its answers from."""

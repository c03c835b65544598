"""A node's files: live, captured or replayed."""

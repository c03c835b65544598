"""What `swaplens advise` prints."""

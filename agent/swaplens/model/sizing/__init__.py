"""What `swaplens advise` concludes from specs and history. docs/sizing.md has the method."""

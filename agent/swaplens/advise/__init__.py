"""`swaplens advise`: from specs and history to findings, sizes and patches."""

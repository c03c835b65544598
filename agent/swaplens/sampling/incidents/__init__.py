"""The collectors that find episodes and file incidents of every cause."""

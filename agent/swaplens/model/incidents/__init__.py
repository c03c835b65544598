"""Incidents of every cause: their format, how episodes are told, and who is to blame."""

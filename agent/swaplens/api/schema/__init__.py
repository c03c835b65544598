"""The JSON that the agent serves. These field names are promises, unlike inner records'."""

"""The commands that mend an incident. They only ever raise a limit or a request."""

"""What leaves the agent over HTTP: the metric table, the JSON schemas and the server."""

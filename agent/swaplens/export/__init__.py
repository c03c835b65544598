"""The ways a snapshot or an incident leaves the agent."""

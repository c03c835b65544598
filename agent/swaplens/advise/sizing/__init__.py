"""From what a container used to what it should ask for. No I/O and no clock."""

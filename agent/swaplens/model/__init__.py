"""Records and the logic over them. Nothing here does I/O or reads a clock."""

"""Where incidents and counts go: the disk, standard output and Events."""

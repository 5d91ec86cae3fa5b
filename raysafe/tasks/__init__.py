"""Run work as tasks: in this process, in local processes, or through a caller's map function."""

"""From findings to tasks, and from a task to blocks."""

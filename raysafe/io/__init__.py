"""From paths to files, ranges and windows. Knows bytes, not Arrow types."""

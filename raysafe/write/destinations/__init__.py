"""The places that a write can go to: a folder or a Delta table."""

"""Stage blocks as files, and commit them to a destination. `transaction.py` is the way in."""

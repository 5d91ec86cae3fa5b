"""The formats of data files. Each file here is one format, and `format.py` is their interface."""

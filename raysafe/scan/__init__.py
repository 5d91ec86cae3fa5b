"""From ranges to findings: shapes, row counts, bad lines and bad files."""

"""Sort rows into `key=value` folders, by a column's value or by a time."""

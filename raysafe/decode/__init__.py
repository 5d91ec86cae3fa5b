"""From a window and a schema to a table and the refused records. No I/O."""

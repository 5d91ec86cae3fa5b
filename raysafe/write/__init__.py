"""From blocks to a folder of files."""

"""From paths to files to their stored bytes: the local disk, object stores and the web."""

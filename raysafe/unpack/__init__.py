"""From stored bytes to text: codecs, restart points, archives and encodings."""

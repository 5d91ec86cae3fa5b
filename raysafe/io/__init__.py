"""From paths to files to their text: stores, listing, archives and codecs."""

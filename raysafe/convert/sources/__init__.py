"""What a source is, how a file is recognised as one, and the record of them."""

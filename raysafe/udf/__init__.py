"""Hand Arrow blocks to users' functions as rows or batches, and take their output back exactly."""

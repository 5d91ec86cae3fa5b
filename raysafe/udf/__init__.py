"""Hand Arrow blocks to user functions as numpy or pandas, and take their output back exactly."""

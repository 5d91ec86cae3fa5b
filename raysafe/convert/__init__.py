"""From sources and a destination to a change: what `raysafe convert` does."""

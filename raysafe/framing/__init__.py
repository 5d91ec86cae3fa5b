"""From text to ranges to windows: where records begin and end. Knows bytes, not Arrow types."""

"""From paths and options to a schema, a report and read tasks. It needs no Ray."""

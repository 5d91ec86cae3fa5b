"""A Delta table as a destination. Only `log` imports `deltalake`, and no task imports that."""

"""Read a folder of Parquet files under one schema: which files, which schema, which tasks."""

"""Bring the manifest of an earlier release up to date."""

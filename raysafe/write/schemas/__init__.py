"""Find the one schema of an output's stored and staged files, by the rules in `schema/`."""

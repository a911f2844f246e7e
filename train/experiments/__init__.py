"""Comparisons over seeds. The TOML files here are the named experiments."""

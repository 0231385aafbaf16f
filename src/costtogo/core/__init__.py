"""The types and protocols that all other packages share, and the schema of saved files."""

"""Values and better policies from logged decisions."""

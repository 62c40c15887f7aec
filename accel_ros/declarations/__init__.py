"""Plain data: what users declare, and what builds record."""

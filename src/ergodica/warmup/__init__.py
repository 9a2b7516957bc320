"""Everything that is chosen from measurement."""

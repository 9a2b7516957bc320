"""The experiments of the two papers. Each writes a page's tables and pictures."""

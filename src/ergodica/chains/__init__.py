"""The two drivers, and what they share: batches, walkers and chunks."""

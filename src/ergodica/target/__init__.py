"""What is sampled: models, their parameters and their data."""

"""Ways to take one step of the dynamics."""

"""What a regression is made of: its terms, their parameters and names, and their priors."""

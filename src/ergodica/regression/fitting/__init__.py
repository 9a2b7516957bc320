"""From a model and its rows to draws: the rough fit, sampling, and notes on the priors."""

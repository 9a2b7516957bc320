"""A target with its data: log likelihoods and gradients, on all rows or on batches."""

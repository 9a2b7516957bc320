"""A fit's draws applied to rows: expected responses, simulations and log likelihoods."""

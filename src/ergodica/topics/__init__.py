"""Latent Dirichlet allocation, on minibatches of documents."""

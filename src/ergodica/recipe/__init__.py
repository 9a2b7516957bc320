"""Dynamics from an energy H, a diffusion D and a curl Q."""

"""The named samplers, and relativistic SGD."""

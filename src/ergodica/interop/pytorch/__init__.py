"""PyTorch modules as models. Only `bridge` may be imported where PyTorch is not installed."""

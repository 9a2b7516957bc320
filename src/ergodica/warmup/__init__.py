"""The warm-up: finding modes, and choosing the metric, step size, batches and thinning."""

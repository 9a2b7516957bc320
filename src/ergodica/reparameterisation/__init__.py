"""Coordinates in which a hierarchy has no funnel, whether it was written centred or not."""

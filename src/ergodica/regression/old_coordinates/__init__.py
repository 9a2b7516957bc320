"""The coordinates in which the first release sampled group terms.

A checkpoint holds its draws in the coordinates of its run, so one from that release needs these to
be resumed. Nothing else uses them, and they must not change.
"""

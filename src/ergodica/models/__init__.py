"""The paths under which the first release documented and pickled its fits."""

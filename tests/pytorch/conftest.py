"""These tests are collected only where PyTorch is installed, as `make test-torch` does."""

from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("torch") else ["*"]

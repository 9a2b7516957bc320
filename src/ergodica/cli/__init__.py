"""The `ergodica` command."""

from ergodica.cli.app import main

__all__ = ["main"]

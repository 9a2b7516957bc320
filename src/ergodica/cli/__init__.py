"""The `ergodica` command."""

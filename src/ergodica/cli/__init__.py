"""The `ergodica` command."""

import os


def main() -> None:
    """Run the command line."""
    try:
        from ergodica.cli import interrupts

        interrupts.listen()
    except KeyboardInterrupt:
        os._exit(130)
    from ergodica.cli import app, process

    process.set_encodings()
    process.set_up()
    try:
        app.app(prog_name="ergodica")
    except SystemExit as end:
        if interrupts.raised.is_set():  # Python would wait for any thread that is still compiling.
            os._exit(int(end.code or 0))
        raise

"""The commands and their options. What is slow to import waits until a command runs."""

import sys
from typing import Annotated

import typer
from typer import Option

from ergodica.cli import process
from ergodica.cli.messages import INTERRUPTED
from ergodica.cli.regression import fit, predict
from ergodica.cli.topics import topics

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    """Run the command line."""
    # A label that the terminal cannot show must not cost the user a finished fit.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    process.set_up()
    try:
        app(prog_name="ergodica")
    except KeyboardInterrupt:  # before Typer is listening
        sys.exit(INTERRUPTED)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ergodica {version('ergodica')}")
        raise typer.Exit


@app.callback()
def ergodica(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian inference on tall tables and large corpora."""


app.command()(fit)
app.command()(predict)
app.command()(topics)

"""The commands. Each imports the slow modules only when it runs."""

from typing import Annotated

import typer
from typer import Option

from ergodica.cli.answers import effects, predict
from ergodica.cli.regression import fit
from ergodica.cli.topics import topics

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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


app.command(context_settings={"allow_extra_args": True})(fit)  # to explain them
app.command()(predict)
app.command()(effects)
app.command()(topics)

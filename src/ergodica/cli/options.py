"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[
    Path,
    Argument(
        help="A table: CSV, Excel, Stata, SPSS, SAS, Feather, Parquet, .npy or a folder. "
        "- reads CSV from standard input."
    ),
]
Missing = Annotated[
    list[str] | None, Option(metavar="VALUE", help="Read VALUE as missing. May be repeated.")
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="That of FILE, if it is neither Unicode nor Windows-1252."),
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="The random seed.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a fit in DIR.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]

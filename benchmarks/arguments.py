"""The command line that the benchmarks share: PYTHONPATH=benchmarks python -m MODULE [NAME ...]"""

import argparse
from pathlib import Path


def parse(description, names=(), **defaults):
    """`names` are the cases, of which some may be chosen. Each default makes an option."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if names:
        parser.add_argument("names", nargs="*", default=list(names), help=", ".join(names))
    parser.add_argument("--data", type=Path, default="../shared/data", metavar="FOLDER")
    for name, default in defaults.items():
        kind = {"action": "store_true"} if default is False else {"type": type(default)}
        parser.add_argument(f"--{name}", default=default, help=f"default: {default}", **kind)
    options = parser.parse_args()
    if names and set(options.names) - set(names):
        parser.error(f"the names are {', '.join(names)}")
    return options

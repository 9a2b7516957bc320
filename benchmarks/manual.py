"""How a benchmark's figures reach the manual.

A page holds the table NAME between the lines `<!-- table: NAME -->` and `<!-- end -->`. Any page,
or the README, can quote one of its cells in a link whose title names the table, the row (by its
first cell) and the column: `[5.1](benchmarks.md "command / ergodica fit / seconds")`. A quote
leaves out the cell's bold type, and anything in brackets.

`write` prints a table. It rewrites the page and the quotes only if the environment variable
MADE_BY holds the command for the caption. The Makefile sets it, and runs each benchmark whole, so
a run by hand changes no page.
"""

import io
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
TABLE = re.compile(r"(?ms)^<!-- table: (?P<name>[\w-]+) -->$(?P<text>.*?)^<!-- end -->$")
QUOTE = re.compile(
    r'\[[^][]*\]\((?P<page>[^\s()]+) "(?P<name>[\w-]+) / (?P<row>[^"]+) / (?P<column>[^"]+)"\)'
)


def cell(value):
    """Two significant digits, or a whole number from 10. A missing value is left empty."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float) and value == value:
        return f"{value:,.0f}" if abs(value) >= 9.95 else f"{value:#.2g}"
    return "" if value is None or value != value else str(value).replace("|", r"\|")


def markdown(rows):
    """`rows` are dicts, whose keys head the columns, or a data frame, whose index is left out."""
    rows = rows.to_dict("records") if hasattr(rows, "to_dict") else list(rows)
    header = list(dict.fromkeys(column for row in rows for column in row))
    values = [[row.get(column) for column in header] for row in rows]
    plain = [[value.item() if hasattr(value, "item") else value for value in row] for row in values]
    first, *rest = (f"| {' | '.join(map(cell, line))} |" for line in [header, *plain])
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def machine(*packages):
    """This machine's processor, and the versions of Python, JAX and `packages`."""
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    processor = f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}"
    versions = [f"Python {platform.python_version()}", f"JAX {version('jax')}"]
    return ", ".join([processor, *versions, *(f"{name} {version(name)}" for name in packages)])


def pages():
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return {path: path.read_text(encoding="utf-8") for path in paths}


def read(name):
    """A table of the manual, as a dict of text for each row."""
    found = [m for text in pages().values() for m in TABLE.finditer(text) if m["name"] == name]
    if len(found) != 1:
        raise LookupError(f"The manual has {len(found)} tables named {name}, and needs one.")
    lines = [line for line in found[0]["text"].splitlines() if line.startswith("|")]
    cells = [[text.strip() for text in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
    return [dict(zip(cells[0], row, strict=True)) for row in cells[2:]]


def quote(page, name, row, column):
    """A link to `page` whose text is a cell of the table, as that now stands."""
    rows = {next(iter(cells.values())).strip("`"): cells for cells in read(name)}
    text = rows[row][column].partition(" (")[0].strip("*")
    return f'[{text}]({page} "{name} / {row} / {column}")'


def requoted(match):
    return quote(**match.groupdict())


def rewrite(pattern, name, replace):
    for path, text in pages().items():
        new = pattern.sub(lambda match: replace(match) if match["name"] == name else match[0], text)
        if new != text:
            path.write_text(new, encoding="utf-8")


def write(name, rows, measured_on=None):
    """Print the table and, under make, put it in the manual. `measured_on` is `machine()`."""
    table = markdown(rows)
    print(f"{name}\n{table}\n", flush=True)
    if command := os.environ.get("MADE_BY"):
        read(name)  # fails if the table has no place
        caption = f"*From `{command}`, on {measured_on or machine()}.*"
        block = f"<!-- table: {name} -->\n\n{table}\n\n{caption}\n\n<!-- end -->"
        rewrite(TABLE, name, lambda _: block)
        rewrite(QUOTE, name, requoted)


def picture(figure, path, **options):
    """Under make, save a Matplotlib figure at `path` within docs/. A PNG gets a small palette."""
    from PIL import Image

    file, drawn = ROOT / "docs" / path, io.BytesIO()
    figure.savefig(drawn, format=file.suffix[1:], **options)
    if not os.environ.get("MADE_BY"):
        return
    if file.suffix == ".png":
        Image.open(drawn).convert("RGB").quantize(128).save(file, optimize=True)
    else:
        file.write_bytes(drawn.getvalue())

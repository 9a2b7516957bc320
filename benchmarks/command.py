"""Wall time of `ergodica fit` on the flights, from file to summary, and of `ergodica --help`."""

import sys
import time
from statistics import median

import arguments
import manual
from processes import all_cores, output, start

FORMULA = "I(arr_delay > 15) ~ hour + distance + carrier + origin + C(month) + dest"
OPTIONS = ["--family", "bernoulli", "--prior-scale", "2.5"]


def seconds(words):
    """A failed verdict stops the benchmark."""
    began = time.perf_counter()
    output(start([sys.executable, "-m", "ergodica", *words], range(all_cores())))
    return time.perf_counter() - began


def main():
    options = arguments.parse(__doc__, runs=5)
    commands = ["fit", options.data / "tables/flights.csv.gz", FORMULA, *OPTIONS], ["--help"]
    times = {words[0]: median(seconds(words) for _ in range(options.runs)) for words in commands}
    manual.write("command", [{"command": f"`ergodica {x}`", "seconds": times[x]} for x in times])


if __name__ == "__main__":
    main()

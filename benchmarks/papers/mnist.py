"""Lu et al.'s MNIST experiment: relativistic SGD beside five other optimisers.

Training takes minutes on a GPU, and days on a CPU. So its results are kept in mnist.json, with
each optimiser's chosen settings, and `--redraw` writes the page's tables from those.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arguments
import jax
from gpu import require_gpu

from papers import mnist_tables
from papers.mnist_training import OPTIMISERS, evaluate, read_digits

RESULTS = Path(__file__).with_suffix(".json")
NETWORKS = {"784-100-10": (100,), "784-500-300-10": (500, 300), "784-400-400-10": (400, 400)}


def train(folder):
    device = f"{require_gpu()}, JAX {jax.__version__}"
    digits = [read_digits(folder / "mnist", part) for part in ("train", "t10k")]
    with ThreadPoolExecutor(4) as pool:  # so that one compiles while another trains
        runs = {
            network: {x: pool.submit(evaluate, OPTIMISERS[x], hidden, *digits) for x in OPTIMISERS}
            for network, hidden in NETWORKS.items()
        }
    networks = {x: {name: run.result() for name, run in runs[x].items()} for x in runs}
    return {"hardware": device, "networks": networks}


def save(results):
    text = json.dumps(results, indent=1, sort_keys=True)
    lists_on_one_line = re.sub(r"\[[^]]*]", lambda found: "".join(found[0].split()), text)
    RESULTS.write_text(lists_on_one_line + "\n")


def main():
    options = arguments.parse(__doc__, redraw=False)
    if not options.redraw:
        save(train(options.data))
    mnist_tables.write(json.loads(RESULTS.read_text()))


if __name__ == "__main__":
    main()

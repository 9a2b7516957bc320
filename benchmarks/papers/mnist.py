"""Lu et al.'s MNIST experiment: relativistic SGD beside five other optimisers.

    python -m papers.mnist --data DIR             everything; needs a GPU
    python -m papers.mnist --data DIR --target    the 30-epoch target alone, which suits a CPU
    python -m papers.mnist --redraw               the page, from the saved results

Results are saved in mnist.json as they arrive, and docs/papers/mnist.md is drawn from that.
"""

import argparse
import json
import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import jax

import ergodica as eg
from papers.mnist_page import is_complete, write_page
from papers.mnist_training import OPTIMISERS, SEEDS, evaluate, learning_curve, read_digits, rounded

RESULTS = Path(__file__).with_suffix(".json")
NETWORKS = {"784-100-10": (100,), "784-500-300-10": (500, 300), "784-400-400-10": (400, 400)}
TARGET_SETTINGS = {"step_size": 0.3, "mass": 1.0, "speed_limit": 0.003, "friction": 1 / 3}
TARGET_EPOCHS = 30


def hardware():
    device = jax.devices()[0]
    name = device.device_kind
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
        name = f"{model[1] if model else platform.machine()} CPU"
    return f"{name}, JAX {jax.__version__}"


def run_target(training, test):
    optimiser = eg.optim.relativistic_sgd(**TARGET_SETTINGS)
    curve = jax.jit(learning_curve, static_argnums=(0, 1, 2))
    errors = [curve(optimiser, (100,), TARGET_EPOCHS, seed, training, test)[-1] for seed in SEEDS]
    return {"settings": TARGET_SETTINGS, "epochs": TARGET_EPOCHS, "errors": rounded(errors)}


def run_comparison(done, training, test):
    """Yield each pair of network and optimiser that is not `done`, with its result."""
    # Threads let one pair compile while another trains.
    with ThreadPoolExecutor(4) as pool:
        pairs = {
            pool.submit(evaluate, optimiser, hidden, training, test): (network, name)
            for network, hidden in NETWORKS.items()
            for name, optimiser in OPTIMISERS.items()
            if name not in done.get(network, {})
        }
        for future in as_completed(pairs):
            yield *pairs[future], future.result()


def save(results):
    text = json.dumps(results, indent=1, sort_keys=True)
    lists_on_one_line = re.sub(r"\[[^]]*]", lambda found: "".join(found[0].split()), text)
    RESULTS.write_text(lists_on_one_line + "\n")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="the folder that holds mnist/*-ubyte.gz")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--target", action="store_true", help="run the 30-epoch target alone")
    mode.add_argument("--resume", action="store_true", help="run only what the results lack")
    mode.add_argument("--redraw", action="store_true", help="run nothing")
    arguments = parser.parse_args()
    if not arguments.redraw and not (arguments.data and (arguments.data / "mnist").is_dir()):
        parser.error("--data must name a folder that holds mnist/")
    return arguments


def main():
    arguments = parse_arguments()
    keep = (arguments.target or arguments.resume or arguments.redraw) and RESULTS.exists()
    results = json.loads(RESULTS.read_text()) if keep else {"networks": {}}
    start = time.monotonic()

    def report(label, errors):
        save(results)
        print(f"{time.monotonic() - start:4.0f} s  {label}: {errors}", flush=True)

    if not arguments.redraw:
        training, test = (read_digits(arguments.data / "mnist", part) for part in ["train", "t10k"])
        if arguments.target or "target" not in results:
            results["target"] = run_target(training, test) | {"hardware": hardware()}
            report("target", results["target"]["errors"])
        if not arguments.target:
            for network, name, result in run_comparison(results["networks"], training, test):
                results["networks"].setdefault(network, {})[name] = result
                results["hardware"] = hardware()
                report(f"{network}, {name}", result["constant"]["errors"])
    if not is_complete(results):
        raise SystemExit(f"The page needs every run. Add those {RESULTS.name} lacks with --resume.")
    write_page(results)


if __name__ == "__main__":
    main()

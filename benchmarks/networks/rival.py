"""784-100-10 by the SGHMC of the `posteriors` library, with its settings searched for.

It gets our own plan: five chains, each with a long first cosine cycle and then eight of an epoch,
which end in draws.
"""

import math
import time
from functools import partial

import posteriors
import torch
from torch.func import functional_call

from networks import images
from networks.images import Images
from networks.with_torch import batches, dense, mean_probabilities

BATCH_SIZE, FIRST_EPOCHS = 200, 22
# The step is that of the equivalent SGD on the mean loss, and the decay is 1 less its momentum.
FIRST_GUESS = {"step": 0.1, "temperature": 0.01, "prior sd": 1.0, "decay": 0.1}
LEAST_GAIN = 0.01


def chain(data, settings):
    """Its draws, as functions of x."""
    module, rows = dense(), len(data.y)
    epoch, peak = rows // BATCH_SIZE, settings["step"] ** 0.5

    def log_posterior(params, batch):
        logits = functional_call(module, params, batch[0])
        prior = -0.5 * sum(w.square().sum() for w in params.values()) / settings["prior sd"] ** 2
        return prior / rows - torch.nn.functional.cross_entropy(logits, batch[1]), logits

    def step_size(step):
        late = int(step) - FIRST_EPOCHS * epoch
        phase = int(step) / (FIRST_EPOCHS * epoch) if late < 0 else late % epoch / epoch
        return peak * (0.01 + 0.99 * math.cos(math.pi / 2 * phase) ** 2)

    options = {"alpha": settings["decay"] / peak, "temperature": settings["temperature"] / rows}
    sampler = posteriors.sgmcmc.sghmc.build(log_posterior, step_size, momenta=0.0, **options)
    state = sampler.init({name: w.detach() for name, w in module.named_parameters()})
    for done, batch in enumerate(batches(data, FIRST_EPOCHS + images.DRAWS, BATCH_SIZE), 1):
        state, _ = sampler.update(state, batch, inplace=True)
        if done > FIRST_EPOCHS * epoch and done % epoch == 0:
            yield partial(functional_call, module, {k: w.clone() for k, w in state.params.items()})


def run(data, seed, settings, chains):
    torch.manual_seed(seed)
    began = time.perf_counter()
    draws = [draw for _ in range(chains) for draw in chain(data, settings)]
    seconds = time.perf_counter() - began
    if not math.isfinite(mean_probabilities(draws, data.x[:1]).sum()):
        return {"log loss": math.inf}
    return data.scores(partial(mean_probabilities, draws)) | {"seconds": seconds}


def tuned(folders):
    """Each setting in turn is tripled, or else cut to a third, for as long as that gains.

    The score is one chain's log loss on the last training rows.
    """
    data, best = Images.read(*folders).for_tuning(), FIRST_GUESS
    least = run(data, 0, best, 1)["log loss"]
    for name, first in FIRST_GUESS.items():
        for factor in (3, 1 / 3):
            while True:
                trial = best | {name: best[name] * factor}
                found = run(data, 0, trial, 1)["log loss"]
                if found > (1 - LEAST_GAIN) * least:
                    break
                best, least = trial, found
            if best[name] != first:
                break
    return best


def posterior(folders, seed, settings):
    chosen = {"temperature": settings["temperature"]}
    chosen["prior's widening"] = settings["prior sd"] / images.PRIOR_SD
    return run(Images.read(*folders), seed, settings, images.CHAINS) | chosen

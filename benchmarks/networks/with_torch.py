"""784-100-10 and a small convolutional network in PyTorch: the ensemble, and the posterior."""

import logging
import time

import numpy as np
import torch
from scipy.special import softmax
from torch import nn

import ergodica as eg
from networks import images
from networks.images import Images


def dense():
    return nn.Sequential(nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 10))


def convolutional():
    return nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        *(nn.Conv2d(1, 8, 4, stride=2), nn.ReLU(), nn.Conv2d(8, 16, 3, stride=2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(16 * 6 * 6, 64), nn.ReLU(), nn.Linear(64, 10)),
    )


NETWORKS = {"dense": dense, "convolutional": convolutional}


def batches(data, epochs, size):
    x, y = torch.from_numpy(data.x), torch.from_numpy(data.y).long()
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(size):
            yield x.index_select(0, rows), y[rows]


def train(module, optimiser, batches, scheduler=None):
    for x, y in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(x), y).backward()
        optimiser.step()
        if scheduler:
            scheduler.step()


@torch.no_grad()
def mean_probabilities(members, x):
    return np.mean([member(torch.from_numpy(x)).softmax(1).numpy() for member in members], 0)


def ensemble(folders, seed, network):
    data, began = Images.read(*folders), time.perf_counter()
    torch.manual_seed(seed)
    members = [NETWORKS[network]() for _ in range(images.MEMBERS)]
    steps = images.EPOCHS * len(data.y) // images.BATCH_SIZE
    for module in members:
        settings = {"lr": images.LEARNING_RATE, "weight_decay": images.WEIGHT_DECAY}
        optimiser = torch.optim.AdamW(module.parameters(), **settings)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        train(module, optimiser, batches(data, images.EPOCHS, images.BATCH_SIZE), scheduler)
    seconds = time.perf_counter() - began
    return data.scores(lambda x: mean_probabilities(members, x)) | {"seconds": seconds}


def posterior(folders, seed, network):
    data, began = Images.read(*folders), time.perf_counter()
    torch.manual_seed(seed)
    model = eg.from_torch(NETWORKS[network](), "categorical", images.PRIOR_SD)
    options = {"chains": images.CHAINS, "draws": images.DRAWS, "seed": seed, "progress": False}
    fit = eg.sample(model, (data.x, data.y), **options)
    seconds = time.perf_counter() - began
    scores = data.scores(lambda x: softmax(fit.predict(model.forward, x), -1).mean((0, 1)))
    return scores | {"seconds": seconds} | images.choices(fit)


def step_cost(folders, size, epochs=3, turns=4):
    """Microseconds. Ours is the difference that more steps make to a whole run."""
    logging.getLogger("ergodica").setLevel(logging.ERROR)  # such short runs fail the verdict
    data, module = Images.read(*folders), dense()
    model, steps = eg.from_torch(module, "categorical"), epochs * len(data.y) // size

    def timed(function, *arguments, **options):
        began = time.perf_counter()
        function(*arguments, **options)
        return time.perf_counter() - began

    def adam(**options):
        optimiser = torch.optim.Adam((fresh := dense()).parameters(), **options)
        return timed(train, fresh, optimiser, batches(data, epochs, size))

    def sghmc(thin):
        options = {"chains": 1, "draws": 8, "warmup": 40, "thin": thin, "progress": False}
        sampler = eg.sghmc(temperature=0.1, batch_size=size)
        return timed(eg.sample, model, (data.x, data.y), sampler=sampler, **options)

    found = [(-sghmc(10) + sghmc(10 + steps // 8), adam(), adam(fused=True)) for _ in range(turns)]
    ours, default, fused = 1e6 * np.median(found[1:], axis=0) / steps
    return {"SGHMC": ours, "Adam": default, "ratio": ours / default, "Adam, fused": fused}

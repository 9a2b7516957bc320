"""Small PyTorch modules, with seeded weights, and data for them."""

import numpy as np
import torch
from torch import nn


def seeded(build, seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return build()


def curve_network(hidden=12):
    """The network of `nets.output`."""
    layers = (nn.Linear(1, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh())
    return nn.Sequential(*layers, nn.Linear(hidden, 1, bias=False))


class Classifier(nn.Module):
    """With dropout, batch statistics that have been trained, and an activation in place."""

    def __init__(self, outputs=3, finish=lambda logits: logits):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(5, 24), nn.BatchNorm1d(24), nn.ReLU(inplace=True), nn.Dropout(0.3)
        )
        self.block = nn.Sequential(nn.Linear(24, 6), nn.Tanh())
        self.head, self.finish = nn.Linear(6, outputs), finish
        self.body(1 + 2 * torch.randn(50, 5))

    def forward(self, x):
        return self.finish(self.head(self.block(self.body(x))))


def classes(rows, count=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5)).astype(np.float32)
    return x, (2 * x[:, :count] + rng.gumbel(size=(rows, count))).argmax(1)

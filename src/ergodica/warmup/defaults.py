"""The samplers that are chosen when the user names none."""

from dataclasses import replace

from ergodica.samplers.exact import hmc, nuts
from ergodica.samplers.hamiltonian import relativistic_sghmc

# A steep wall's full kick would keep a walker at the speed limit until it was far out in the tail.
MINIBATCH = replace(relativistic_sghmc(friction=0.8, speed_limit=3.0), largest_kick=5.0)
# On a standard normal, a path forgets its start after a time of π/2, which is these paths' mean.
EXACT = replace(hmc(), duration=2.4)
LAST_RESORT = nuts()
BY_NAME = {sampler.name: sampler for sampler in (MINIBATCH, EXACT, LAST_RESORT)}

SMALL_TABLE = 2048  # rows, up to which the default is exact
WALKERS = 32  # in all, for the first two. NUTS's paths differ in length, so it has one a chain.

"""The samplers that are chosen when the user names none."""

from ergodica.recipe.kinetic import relativistic
from ergodica.samplers.dynamics import Dynamics
from ergodica.samplers.exact import HMC, NUTS
from ergodica.samplers.hamiltonian import hamiltonian
from ergodica.samplers.jumping import JumpingHMC

MINIBATCH = Dynamics(
    name="relativistic_sghmc",
    recipe=hamiltonian(relativistic(speed_limit=3.0), friction=0.8),
    # A steep wall's full kick would keep a walker at the speed limit until far out in the tail.
    largest_kick=5.0,
)
# On a standard normal, a path forgets its start after a time of π/2, which is these paths' mean.
EXACT = HMC(name="hmc", integrator="leapfrog", jitter=True, duration=2.4)
JUMPING = JumpingHMC(name="jumping_hmc", integrator="leapfrog", jitter=True, duration=2.4)
LAST_RESORT = NUTS(name="nuts", integrator="leapfrog")
BY_NAME = {sampler.name: sampler for sampler in (MINIBATCH, EXACT, JUMPING, LAST_RESORT)}

SMALL_TABLE = 2048  # rows, up to which the default is exact

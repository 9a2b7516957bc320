"""Optimisers for PyTorch."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from ergodica.errors import ModelError
from ergodica.recipe.arguments import require_positive
from ergodica.recipe.kinetic import Relativistic

__all__ = ["RelativisticSGD"]


class RelativisticSGD(torch.optim.Optimizer):
    """Momentum descent in which no coordinate moves by more than `lr * speed_limit`.

    It takes the steps of `eg.optim.relativistic_sgd`. From r = 0, given the gradient g of a loss,

        r ← r − εg − εD v(r),      θ ← θ + ε v(r),      v(r) = r/√(m² + r²/c²)

    Args:
        params: parameters, or groups of them, each of which may have its own settings.
        lr: ε, which a scheduler may change.
        mass: m. A heavier coordinate needs more momentum to near the limit.
        speed_limit: c.
        friction: D. Keep εD/m at 1 or less, or the friction overshoots and reverses r.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        mass: float = 1,
        speed_limit: float = 1,
        friction: float = 1,
    ) -> None:
        defaults = {"lr": lr, "mass": mass, "speed_limit": speed_limit, "friction": friction}
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        for name in ("lr", "mass", "speed_limit", "friction"):
            value = param_group.get(name, self.defaults[name])
            require_positive(name, value, or_zero=name in ("lr", "friction"))
            param_group[name] = float(value)  # `torch.load` refuses NumPy's numbers
        super().add_param_group(param_group)
        if any(parameter.is_complex() for parameter in param_group["params"]):
            self.param_groups.pop()
            raise ModelError("RelativisticSGD moves real parameters, but one is complex.")

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move every parameter that has a gradient, and return the loss of any `closure`."""
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            size, friction = group["lr"], group["friction"]
            kinetic = Relativistic(group["mass"], group["speed_limit"], separable=True)
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if not (state := self.state[parameter]):
                    state["momentum"] = torch.zeros_like(parameter)
                momentum = state["momentum"]
                # In half precision, r/c would overflow long before r does.
                wide = torch.promote_types(momentum.dtype, torch.float32)
                drag = friction * kinetic.velocity(momentum.to(wide))
                momentum.sub_(drag + parameter.grad, alpha=size)
                parameter.add_(kinetic.velocity(momentum.to(wide)), alpha=size)
        return loss

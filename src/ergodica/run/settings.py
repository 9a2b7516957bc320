"""What a run chose, and what it cost."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """What was chosen, by the user or by the warm-up.

    Attributes:
        step_size: in whitened coordinates if the warm-up made a metric, and None for a schedule.
        batch_size: None for all rows.
        batches: "all rows", "uniform", "reshuffled epochs" or "influence-weighted".
        metric: "dense", "low-rank" or "diagonal" from the warm-up, else "given" or "identity".
        warmup: the steps that each chain took before the first kept draw's.
        repairs: what was changed after an attempt fell short, and why.
        reparameterised: the parameters that were sampled in coordinates free of their scales.
        prior_widening: the factor s on a network's prior that was chosen with its temperature. The
            prior is raised to the power 1/s², which makes a normal one s times as wide.
    """

    sampler: str
    integrator: str
    step_size: float | None
    batch_size: int | None
    batches: str
    control_variate: bool
    metric: str
    temperature: float
    warmup: int
    thin: int
    seed: int
    precision: str
    repairs: tuple[str, ...]
    reparameterised: tuple[str, ...] = ()
    prior_widening: float = 1.0


@dataclass(frozen=True)
class Cost:
    """All the work, warm-up and checks included. `full_gradients` is row evaluations ÷ N."""

    full_gradients: float
    seconds: float

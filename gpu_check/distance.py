"""Measures how far a run is from a reference run, and decides whether rounding can explain that."""

import math
from dataclasses import dataclass
from statistics import fmean, median

from gpu_check.checks import Failed, Result, Status
from gpu_check.run_folder import RunFolder

# A run may be this many times as far from the fp64 result as the CPU is in the same precision...
MULTIPLE = 3
# ...but its limit is never below the floor of its precision, nor above the ceiling.
FLOORS = {
    "fp64": {"update": 1e-6, "tensor": 1e-5, "loss": 1e-8},
    "fp32": {"update": 2e-4, "tensor": 1e-3, "loss": 1e-5},
    "fp16": {"update": 5e-3, "tensor": 3e-2, "loss": 1e-3},
    "bf16": {"update": 2e-2, "tensor": 1e-1, "loss": 5e-3},
}
CEILINGS = {"update": 0.4, "tensor": 0.7, "loss": 0.03}
# In fp32, rounding moves the input of a ReLU across zero in some runs and not in others, so the CPU's distance does not
# predict the device's. One such input changes the gradient by far more than rounding does.
FLOORS_WITH_RELU = FLOORS | {"fp32": {"update": 1e-2, "tensor": 5e-2, "loss": 1e-4}}


@dataclass(frozen=True)
class Distance:
    value: float
    place: str  # This names the tensor or the loss that is furthest off.


def largest(errors: dict[str, float]) -> Distance:
    value, place = max((value if math.isfinite(value) else math.inf, name) for name, value in errors.items())
    return Distance(value, place)


def distances(run: RunFolder, reference: RunFolder, start: RunFolder) -> dict[str, Distance]:
    """Returns three relative distances, for a run and a reference that both began with the weights of `start`.

    A tensor's error is its distance from the reference, divided by the length of the reference's update. So a tensor
    that was never updated has an error of 1. "update" is the root mean square of the errors, "tensor" is the largest
    of them, and "loss" is the largest relative error of a training or evaluation loss. A tensor that the
    reference left unchanged, such as a frozen one, counts only for "tensor", so that it cannot dilute the mean.
    """
    ours, theirs, initial = run.weights(), reference.weights(), start.weights()
    our_losses, their_losses = run.losses(), reference.losses()
    if odd := (ours.keys() ^ theirs.keys()) | (our_losses.keys() ^ their_losses.keys()):
        raise Failed(f"only one of the run and its reference has {', '.join(sorted(odd))}")

    # Some tensors, such as the bias of the keys, have no gradient. Their error is measured against a typical update.
    updates = {name: math.dist(theirs[name], initial[name]) / math.sqrt(len(initial[name])) for name in theirs}
    moved = [name for name, update in updates.items() if update != 0]
    if not moved:
        raise Failed("the reference run changed no tensor")
    least = 0.1 * median(updates[name] for name in moved)
    errors = {
        name: math.dist(ours[name], theirs[name]) / math.sqrt(len(ours[name])) / max(update, least)
        for name, update in updates.items()
    }
    worst = largest(errors)
    return {
        "update": Distance(math.sqrt(fmean(errors[name] * errors[name] for name in moved)), f"most in {worst.place}"),
        "tensor": worst,
        "loss": largest({name: abs(our_losses[name] / loss - 1) for name, loss in their_losses.items()}),
    }


def judge(found: dict[str, Distance], on_cpu: dict[str, Distance] | None, floors: dict[str, float]) -> Result:
    """Compares each distance with its limit. Without the CPU's distances, the limits are the floors."""
    usual = {kind: on_cpu[kind].value if on_cpu else 0 for kind in found}
    limits = {kind: min(max(MULTIPLE * usual[kind], floors[kind]), CEILINGS[kind]) for kind in found}
    figures = {
        kind: {"distance": one.value, "place": one.place, "cpu": usual[kind], "limit": limits[kind]}
        for kind, one in found.items()
    }
    excesses = [
        f"{kind} is off by {one.value:.1e} ({one.place}); the limit is {limits[kind]:.1e}"
        + (f", and the CPU has {usual[kind]:.1e}" if on_cpu else "")
        for kind, one in found.items()
        if not one.value <= limits[kind]
    ]
    if excesses:
        return Result(Status.FAILED, "\n".join(excesses), figures=figures)
    share = max(found[kind].value / limits[kind] for kind in found)
    text = f"update {found['update'].value:.0e}, loss {found['loss'].value:.0e}: {share:.0%} of a limit"
    return Result(Status.PASSED, text, share, figures)

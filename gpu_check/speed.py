"""The third part: the time of a training step, against tuned eager PyTorch."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from gpu_check.checks import Check, Failed, Result, Status
from gpu_check.session import Session
from gpu_check.workloads import Workload, workloads

SECONDS = {"cuda": 70, "cpu": 300}  # One side of a row is taken to hang after this long.


def time_stoker(session: Session, workload: Workload) -> dict[str, Any]:
    """Takes the time from the run's own log, so it includes the loader and the hooks."""
    recipe = workload.write_data(session.new_path("data")) | {"model": workload.model, "optimizer": workload.optimizer}
    train = {"batch_size": workload.batch_size, "duration": f"{1 + workload.timed_epochs} epochs"}
    train |= {"device": session.device, "log_every": "never", "eval_every": "never"}
    if session.on_gpu:
        train |= {"precision": "bf16", "cudnn_benchmark": True, "tf32": True}
        recipe["loader"] = {"workers": min(max(1, session.cores - 3), 16)}
    recipe |= {"train": train | recipe.get("train", {}), "checkpoint": {"every": "never"}}
    command, run = session.prepare(recipe)
    log = session.run(command, SECONDS[session.device]).errors

    warm, *timed = run.metrics(scope="epoch")
    seconds, steps = timed[-1]["elapsed"] - warm["elapsed"], timed[-1]["step"] - warm["step"]
    totals = {name: sum(line.get(name, 0) for line in timed) for name in timed[0] if name.endswith("_seconds")}
    return {
        "parameters": int(re.findall(r"([\d,]+) parameters", log)[0].replace(",", "")),
        "steps": steps,
        "samples": sum(line["samples"] for line in timed),
        "tokens": sum(line.get("tokens", 0) for line in timed),
        "step_seconds": seconds / steps,
        "shares": {name.removesuffix("_seconds"): total / seconds for name, total in totals.items()},
        "peak_memory_bytes": max(line["peak_memory_bytes"] for line in timed),
    }


def compare_speed(session: Session, workload: Workload) -> Result:
    session.check_deadline()
    ours = time_stoker(session, workload)
    our_text = f"{1000 * ours['step_seconds']:.1f} ms a step, {ours['shares']['data']:.0%} waiting for data"
    try:
        theirs = session.run_peer(workload.name, session.device, seconds=SECONDS[session.device])
    except Failed as error:
        raise Failed(f"Stoker took {our_text}, but PyTorch {error}") from error
    for count in "parameters", "steps", "samples", "tokens":
        if ours[count] != theirs[count]:
            raise Failed(f"the sides differ: Stoker has {ours[count]:,} {count}, and PyTorch has {theirs[count]:,}")

    ratio = theirs["step_seconds"] / ours["step_seconds"]
    status = (Status.PASSED if ratio >= 1 else Status.SLOWER) if session.on_gpu else Status.MEASURED
    text = f"{ratio:.2f}× as fast: {our_text}; PyTorch {1000 * theirs['step_seconds']:.1f} ms"
    return Result(status, text, figures={"ratio": ratio, "stoker": ours, "pytorch": theirs})


def checks(session: Session) -> Iterator[Check]:
    for workload in workloads(session.device).values():
        yield Check(f"speed {workload.name}", "", partial(compare_speed, session, workload), runs_alone=True)

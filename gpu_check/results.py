"""The first part: a few steps and an evaluation on the device must give the CPU's result, up to rounding."""

import json
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpu_check.checks import Check, Failed, Result, Status
from gpu_check.distance import FLOORS, FLOORS_WITH_RELU, distances, judge
from gpu_check.run_folder import RunFolder
from gpu_check.session import Session
from gpu_check.subjects import OPTIMIZERS, Subject, subjects

PRECISIONS = ("fp64", "fp32", "bf16", "fp16")
PROBABILITY_LIMIT = 1e-4
OFFLOADED_SHARE = 0.45


@dataclass(frozen=True)
class Variant:
    """A setting that is tried with AdamW on some subjects. Its overrides are separated by spaces."""

    name: str
    subjects: str
    device_only: str = ""  # These overrides must not change the result, so the CPU's runs go without them.
    both_sides: str = ""
    precisions: str = "fp32 bf16"
    gpus: int = 1


VARIANTS = [
    Variant("aten", "resnet bert translation llama", "train.kernels=aten"),
    Variant("recompute", "resnet translation llama", "train.recompute=all"),
    Variant("micro-batches", "vit translation gpt2 preference", "train.micro_batch_size=7"),
    Variant("auto-micro-batch", "bert", "train.micro_batch_size=auto"),
    Variant("relative-positions", "bert", both_sides="model.positions=relative model.relative_reach=4"),
    Variant("window", "llama", both_sides="model.family=qwen3 model.window=8"),
    # A row then has more columns than a warp or a block takes at once, and the MLP's do not divide into packs.
    Variant("wide", "bert llama", both_sides="model.hidden=320 model.feed_forward=603 model.initializer_range=0.03"),
    Variant("group-norm", "resnet", both_sides="model.norm=group"),
    Variant("ema", "resnet", both_sides="train.ema=0.5"),
    Variant("clip-norm", "bert", both_sides="train.clip_norm=0.1"),
    Variant("offload", "resnet bert translation llama preference exported", "parallel.offload=optimizer"),
    Variant(
        "offload", "gpt2", "parallel.offload=optimizer parallel.bucket_size=1kB", "train.ema=0.5 train.clip_norm=0.1"
    ),
    *(
        Variant(
            f"offload-zero-{stage}",
            "llama",
            f"parallel.data=2 parallel.zero={stage} parallel.offload=optimizer",
            gpus=2,
        )
        for stage in (1, 2, 3)
    ),
    *(Variant(f"zero-{stage}", "bert", f"parallel.data=2 parallel.zero={stage}", gpus=2) for stage in range(4)),
    Variant("zero-3", "llama preference", "parallel.data=2 parallel.zero=3", gpus=2),
    Variant("wire-bf16", "bert", "parallel.data=2 parallel.wire=bf16", precisions="bf16", gpus=2),
    Variant("sync-batch", "resnet", "parallel.data=2 model.norm=sync_batch", gpus=2),
    Variant("tensor", "bert translation llama preference", "parallel.tensor=2", gpus=2),
    Variant("sequence", "vit bert translation llama preference", "parallel.sequence=2", gpus=2),
    Variant("pipeline", "bert translation gpt2 preference", "parallel.pipeline=2 train.micro_batch_size=12", gpus=2),
    Variant(
        "interleaved",
        "bert",
        "parallel.pipeline=2 parallel.schedule=interleaved train.micro_batch_size=7",
        both_sides="model.layers=4",
        gpus=2,
    ),
]


def train_on_cpu(session: Session, subject: Subject, optimizer: str, precision: str, *arguments: str) -> RunFolder:
    try:
        return session.train(subject.recipe(optimizer, precision), "train.device=cpu", *arguments)
    except Failed as error:
        raise Failed(f"the CPU's run in {precision} {error}") from error


def initial_weights(session: Session, subject: Subject, *overrides: str) -> RunFolder:
    return train_on_cpu(session, subject, "sgd", "fp64", *overrides, "--stop-at", "0 steps")


def without_attention_dropout(subject: Subject) -> list[str]:
    """Flash attention draws its own dropout masks, which the CPU cannot repeat."""
    return ["model.attention_dropout=0"] if "attention_dropout" in subject.model else []


def compare_with_cpu(session: Session, subject: Subject, optimizer: str, precision: str, variant: Variant) -> Result:
    if session.on_gpu and session.gpus < variant.gpus:
        return Result(Status.SKIPPED, f"needs {variant.gpus} GPUs")
    shared = [*without_attention_dropout(subject), *variant.both_sides.split()]
    recipe = subject.recipe(optimizer, precision)
    run = session.train(recipe, *session.on_device, *shared, *variant.device_only.split())
    on_cpu = train_on_cpu(session, subject, optimizer, precision, *shared)
    exact = train_on_cpu(session, subject, optimizer, "fp64", *shared)
    start = initial_weights(session, subject, *shared)
    floors = (FLOORS_WITH_RELU if subject.has_relu else FLOORS)[precision]
    return judge(distances(run, exact, start), distances(on_cpu, exact, start), floors)


def compare_recomputed_dropout(session: Session, subject: Subject) -> Result:
    """A recomputed block must draw the attention dropout of its first pass again, so both runs are on the device."""
    train = partial(session.train, subject.recipe("adamw", "bf16"), *session.on_device)
    found = distances(train("train.recompute=all"), train(), initial_weights(session, subject))
    return judge(found, None, FLOORS["bf16"])


def compare_overflow(session: Session, subject: Subject) -> Result:
    """The first step overflows, and must be skipped as it is on the CPU. The scale then falls to a usable value."""
    shared = [*without_attention_dropout(subject), f"train.loss_scale={{scale: {2**30}, factor: {2**22}}}"]
    run = session.train(subject.recipe("adamw", "fp16"), *session.on_device, *shared)
    if (skipped := run.metrics(scope="step")[-1]["skipped_steps"]) != 1:
        raise Failed(f"{skipped} steps were skipped, instead of only the first")
    on_cpu = train_on_cpu(session, subject, "adamw", "fp16", *shared)
    return judge(distances(run, on_cpu, initial_weights(session, subject)), None, FLOORS["bf16"])


def compare_offloaded_memory(session: Session, subject: Subject) -> Result:
    """Between steps, the GPU holds the weights, the gradients and AdamW's state. The model is large enough to hide what
    the libraries keep for themselves."""
    if not session.on_gpu:
        return Result(Status.SKIPPED, "needs a GPU")
    recipe, large = subject.recipe("adamw", "bf16"), "model={hidden: 1024, feed_forward: 4096, layers: 4}"
    plain, offloaded = (
        session.train(recipe, *session.on_device, large, "train.eval_every=never", "checkpoint.every=never", offload)
        for offload in ("parallel.offload=none", "parallel.offload=optimizer")
    )
    share = (
        offloaded.metrics(scope="step")[-1]["held_memory_bytes"] / plain.metrics(scope="step")[-1]["held_memory_bytes"]
    )
    if share > OFFLOADED_SHARE:
        raise Failed(f"the GPU holds {share:.2f} of the memory that it holds without offloading")
    return Result(Status.PASSED, f"the GPU holds {share:.2f} of the memory", share / OFFLOADED_SHARE)


def difference(ours: Any, theirs: Any) -> float:
    """Returns the largest difference between the numbers in two JSON values, or infinity if anything else differs."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return difference(list(ours.items()), list(theirs.items()))
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple) and len(ours) == len(theirs):
        return max(map(difference, ours, theirs), default=0)
    if isinstance(ours, float) and isinstance(theirs, float):
        return abs(ours - theirs) / max(1, abs(theirs))
    return 0 if ours == theirs else math.inf


def compare_predictions(session: Session, subject: Subject) -> Result:
    run = train_on_cpu(session, subject, "adamw", "fp32", *without_attention_dropout(subject))
    command = [*session.stoker, "predict", run.path, subject.inputs, "--json", "--device"]
    ours, theirs = (session.run([*command, device]).output.splitlines() for device in (session.device, "cpu"))
    if not ours or len(ours) != len(theirs):
        raise Failed(f"the device made {len(ours)} predictions, and the CPU made {len(theirs)}")
    worst, our, their = max((difference(json.loads(a), json.loads(b)), a, b) for a, b in zip(ours, theirs, strict=True))
    if worst > PROBABILITY_LIMIT:
        raise Failed(f"the predictions differ\ndevice: {our}\nCPU: {their}")
    return Result(Status.PASSED, f"the same answers, with numbers within {worst:.0e}", worst / PROBABILITY_LIMIT)


def check_coverage(session: Session, kind: str, covered: Collection[str]) -> Result:
    listed = set(re.findall(r"^  (\S+)", session.run([*session.stoker, "list", kind]).output, re.MULTILINE))
    if missing := listed - set(covered):
        raise Failed(f"the {kind} {', '.join(sorted(missing))} has no case; add one to gpu_check/subjects.py")
    if unknown := set(covered) - listed:
        raise Failed(f"`stoker list {kind}` does not show {', '.join(sorted(unknown))}")
    return Result(Status.PASSED, "every task and optimizer in `stoker list` has a case")


def checks(session: Session) -> Iterator[Check]:
    named = subjects(session.data)
    tasks = {subject.task["type"] for subject in named.values()}
    yield Check("coverage", "task", partial(check_coverage, session, "task", tasks))
    yield Check("coverage", "optimizer", partial(check_coverage, session, "optimizer", OPTIMIZERS))
    for subject in named.values():
        for precision in PRECISIONS:
            for optimizer in subject.optimizers:
                compare = partial(compare_with_cpu, session, subject, optimizer, precision, Variant("", ""))
                yield Check(f"{subject.name} {precision}", optimizer, compare, in_grid=True)
    for subject in named.values():
        if subject.inputs:
            yield Check("predict", subject.name, partial(compare_predictions, session, subject))
    yield Check("fp16-overflow", "bert", partial(compare_overflow, session, named["bert"]))
    yield Check("recompute-dropout", "bert", partial(compare_recomputed_dropout, session, named["bert"]))
    yield Check("offload-memory", "llama", partial(compare_offloaded_memory, session, named["llama"]))
    for variant in VARIANTS:
        for name in variant.subjects.split():
            for precision in variant.precisions.split():
                compare = partial(compare_with_cpu, session, named[name], "adamw", precision, variant)
                yield Check(variant.name, f"{name} {precision}", compare)

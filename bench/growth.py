"""How Stoker's time and memory grow at ten times the batch, the data, the steps and the length of a sequence."""

import time
from pathlib import Path

from bench.llama import LlamaContest
from bench.measure import Contest, Settings, milliseconds, ratio, run
from bench.table import megabytes
from bench.workloads import LONG_SEQUENCES
from peers import cifar, command


def with_batch(contest: Contest) -> str:
    sizes = contest.workload.batch_size, 10 * contest.workload.batch_size
    small, large = (contest.time_stoker(f"train.batch_size={size}") for size in sizes)
    return (
        f"{contest.workload.name} at ten times the batch: {large.step_seconds / small.step_seconds:.1f}× the time, "
        f"and {large.peak_resident_bytes / 1e6:.0f} MB against {small.peak_resident_bytes / 1e6:.0f}"
    )


def with_data(contest: Contest) -> str:
    """A whole command of one epoch."""
    results = []
    for images in (5_000, 50_000):
        data: Path = cifar.write_stand_in(contest.new_run(), images // len(cifar.TRAIN_FILES))
        arguments = command.train_arguments(contest.recipe, contest.new_run())
        start = time.perf_counter()
        peak = run([str(command.STOKER), *arguments, f"data.root={data}", "train.duration=1 epoch"])[1]
        results.append(f"{images:,} images take {time.perf_counter() - start:.1f} s and {peak / 1e6:.0f} MB")
    return f"an epoch of {contest.workload.name}: {'; '.join(results)}"


def with_length(settings: Settings, rounds: int) -> str:
    """Attention's time grows with the square of the length, but its memory must not."""
    lengths = 800, 8000
    contests = [LlamaContest(LONG_SEQUENCES, settings, length) for length in lengths]
    pairs = [[contest.time_stoker() for contest in contests] for _ in range(rounds)]
    short, long = map(list, zip(*pairs, strict=True))
    lines = [
        f"llama at {length:,} tokens a sequence: {milliseconds(samples)} a step, {megabytes(samples)} resident, and "
        f"tensors peak at {samples[0].peak_tensor_bytes / 1e6:.0f} MB, of which "
        f"{samples[0].activation_bytes / 1e6:.0f} MB are not held between steps"
        for length, samples in zip(lengths, (short, long), strict=True)
    ]
    growth = long[0].activation_bytes / short[0].activation_bytes
    return "\n".join([*lines, f"ten times the length: {growth:.1f}× those tensors, and {ratio(long, short)} the time"])


def with_steps(contest: Contest, steps: int, *overrides: str) -> str:
    """One run, read off after a tenth of it and at its end."""
    folder = contest.new_run()
    length = f"train={{duration: {10 * steps} steps, log_every: {steps} steps}}"
    command.train(contest.recipe, folder, length, *overrides)
    first, *_, last = command.metrics(folder, scope="step")
    return (
        f"{contest.workload.name} after {10 * steps:,} steps: {last['elapsed'] / first['elapsed']:.1f}× the time of "
        f"{steps:,}, and {last['peak_resident_bytes'] / 1e6:.0f} MB against {first['peak_resident_bytes'] / 1e6:.0f}"
    )

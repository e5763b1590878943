"""Ranks on several simulated hosts. These studies need root."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from safetensors.torch import load_file

from bench import hosts
from bench.measure import Contest, milliseconds, ratio, run
from peers import command, twin

DELAY_SECONDS = 1e-3
HOSTS = 4
FEW_STEPS, MANY_STEPS = 5, 25
TINY = ["train={batch_size: 64, threads: 1, precision: fp64, log_every: never}", "checkpoint.every=1000 steps"]
CONTROL_BINS = 8  # Open MPI counts messages in bins of powers of two. These hold those of under 128 bytes.


def measure_delay(contest: Contest, rounds: int) -> str:
    """The contest must have two ranks. Each gets a host of its own."""
    contest.launcher = hosts.launcher(2, DELAY_SECONDS)
    pairs = [(contest.time_stoker(*hosts.hosts_option(2)), contest.time_pytorch("eager")) for _ in range(rounds)]
    ours, theirs = map(list, zip(*pairs, strict=True))
    return (
        f"{contest.workload.name} on 2 hosts that are {1000 * DELAY_SECONDS:g} ms apart: {milliseconds(ours)} a step, "
        f"against {milliseconds(theirs)} with DDP: {ratio(theirs, ours)} the speed"
    )


def train_command(contest: Contest, folder: Path, ranks: int, steps: int, *more: str) -> list[str]:
    settings = [*TINY, f"train.duration={steps} steps", f"parallel.data={ranks}", *more]
    arguments = [str(command.STOKER), *command.train_arguments(contest.recipe, folder), *settings]
    return arguments if ranks == 1 else [*hosts.launcher(HOSTS), *arguments, *hosts.hosts_option(HOSTS)]


def count_messages(contest: Contest, folder: Path, ranks: int, steps: int) -> list[tuple[int, int]]:
    """Returns each rank's messages in a whole run, and the small ones among them.

    Open MPI's own monitor counts them, and so also sees those inside its collectives, in the lines that start with I.
    """
    monitoring = {"enable": "2", "enable_output": "3", "filename": f"{folder}-messages"}
    run(
        train_command(contest, folder, ranks, steps), {f"OMPI_MCA_pml_monitoring_{k}": v for k, v in monitoring.items()}
    )
    counts = []
    for rank in range(ranks):
        lines = [line.split("\t") for line in Path(f"{folder}-messages.{rank}.prof").read_text().splitlines()]
        everything = sum(int(line[4].split()[0]) for line in lines if line[0] in ("E", "I"))
        small = sum(int(count) for line in lines if line[0] == "E" for count in line[5].split(",")[:CONTROL_BINS])
        counts.append((everything, small))
    return counts


def train_with_a_killed_host(contest: Contest, folder: Path, ranks: int) -> None:
    name = f"stoker-bench-{os.getpid()}"
    arguments = train_command(contest, folder, ranks, MANY_STEPS, "checkpoint.every=5 steps", "--max-restarts", "1")
    with subprocess.Popen(arguments, env=os.environ | {"SIMULATED_HOSTS": name}, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None and not any(folder.glob("checkpoints/step-*")):
            time.sleep(0.01)
        for process in subprocess.check_output(["ip", "netns", "pids", f"{name}-{HOSTS}"]).split():
            os.kill(int(process), signal.SIGKILL)
    if job.returncode != 0 or "resuming from" not in (folder / "train.log").read_text():
        sys.exit(f"the job did not continue after its host was killed; its status is {job.returncode}")


def distance(folder: Path, reference: Path) -> float:
    weights = (load_file(run / f"checkpoints/step-{MANY_STEPS}/model.safetensors") for run in (folder, reference))
    return twin.distance(*weights)


def measure_many_ranks(contest: Contest) -> list[str]:
    """A step's messages are the difference between a long and a short run, on the rank that sends the most."""
    alone, lines = contest.new_run(), []
    run(train_command(contest, alone, 1, MANY_STEPS))
    for ranks in 4, 8, 16, 32:
        few = count_messages(contest, contest.new_run(), ranks, FEW_STEPS)
        many = count_messages(contest, whole := contest.new_run(), ranks, MANY_STEPS)
        everything, control = (
            max(b[kind] - a[kind] for a, b in zip(few, many, strict=True)) / (MANY_STEPS - FEW_STEPS) for kind in (0, 1)
        )
        lines.append(
            f"{ranks} ranks on {HOSTS} hosts: {everything:g} messages a step, of which {control:g} are for control; "
            f"the weights are {distance(whole, alone):.0e} from those of one process"
        )
    train_with_a_killed_host(contest, broken := contest.new_run(), ranks)
    return [*lines, f"after a killed host, they are {distance(broken, whole):g} from those of the unbroken run"]

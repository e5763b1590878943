"""The command line, which runs the parts in order and prints the table."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from gpu_check import data, results, resume, speed, table
from gpu_check.checks import Check, Failed, NotRun, run_checks
from gpu_check.session import Session

PARTS = {"results": results.checks, "resume": resume.checks, "speed": speed.checks}
MINUTES = {"cuda": 7.7, "cpu": 30}
SHARE_FOR_SPEED = 0.45  # This share of the time is kept for the speed rows, however long the other parts take.
MOST_JOBS = 16


def parse_arguments(needs_stoker: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gpu-check",
        description="Checks Stoker's results, its resume after a kill and its speed on a GPU, on generated data.",
        epilog="The exit status is 1 if a check failed or was not run, or if a row was slower than PyTorch.",
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"the parts to run, out of {', '.join(PARTS)}; by default, all")
    add("--stoker", required=needs_stoker, metavar="PATH", help="the stoker command to check")
    add("--device", choices=MINUTES, default="cuda", help="cpu tries the script without a GPU; the default is cuda")
    add("--out", type=Path, metavar="DIR", help="the folder for the table, results and logs; by default, a new one")
    add("--only", default="", metavar="WORDS", help='run only the checks named by all these words, such as "vit bf16"')
    add("--minutes", type=float, help="report the rest as not run after this long; by default 7.7, or 30 with cpu")
    add("--jobs", type=int, help=f"how many small runs to start at once; by default one a core, up to {MOST_JOBS}")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    if arguments.stoker and not shutil.which(arguments.stoker):
        parser.error(f"--stoker must name a program, and {arguments.stoker} is not one")
    if arguments.jobs is not None and arguments.jobs < 1:
        parser.error(f"--jobs must be at least 1; got {arguments.jobs}")
    return arguments


def describe_machine(session: Session) -> str:
    """Returns the heading of the table, and sets `session.gpus`. Raises `Failed` if no check could work."""
    version = session.run([*session.stoker, "--version"], seconds=120).output
    peer = session.run_peer("describe", seconds=120)
    session.gpus = len(peer["gpus"])
    if session.on_gpu and session.gpus == 0:
        raise Failed(f"PyTorch {peer['version']} finds no GPU. To try the script without one, add --device cpu.")
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "unknown")
    gpu = f"{session.gpus} × {peer['gpus'][0]}" if session.on_gpu else "none; the device is the CPU with ATen's kernels"
    return (
        f"GPU: {gpu}\nCPU: {cpu}, {session.cores} cores\nPyTorch {peer['version']}; {'; '.join(version.splitlines())}"
    )


def select_checks(session: Session, arguments: argparse.Namespace) -> list[Check]:
    checks = [check for name, part in PARTS.items() if name in (arguments.parts or PARTS) for check in part(session)]
    chosen = [check for check in checks if set(arguments.only.split()) <= set(check.name.split())]
    if not chosen:
        raise Failed(f'No check is named by all the words in "{arguments.only}".')
    return chosen


def main(stoker: list[str] | None = None) -> int:
    """Returns the exit status. `stoker` is the command to check if there is no --stoker."""
    start = time.monotonic()
    arguments = parse_arguments(needs_stoker=stoker is None)
    seconds = 60 * (arguments.minutes or MINUTES[arguments.device])
    out = arguments.out or Path(tempfile.mkdtemp(prefix="gpu-check-"))
    out.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="gpu-check-runs-", ignore_cleanup_errors=True) as scratch,
        (out / "logs.txt").open("w", encoding="utf-8", buffering=1) as log,
    ):
        session = Session(
            stoker if stoker and not arguments.stoker else [arguments.stoker], arguments.device, Path(scratch), log
        )
        session.deadline = start + seconds
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: session.interrupt())
        try:
            machine = describe_machine(session)
            checks = select_checks(session, arguments)
        except (Failed, NotRun) as error:
            print(f"gpu-check cannot start: {error}", file=sys.stderr)
            return 2
        print(machine, end="\n\n", flush=True)

        data.write_small_sets(session.data)
        session.run([sys.executable, "-m", "gpu_check.export", str(session.data / "net.pt2")])
        alone = [check for check in checks if check.runs_alone]
        session.deadline = start + seconds * (1 - SHARE_FOR_SPEED if alone else 1)
        run_checks([check for check in checks if not check.runs_alone], arguments.jobs or min(session.cores, MOST_JOBS))
        session.deadline = start + seconds
        run_checks(alone, jobs=1)

        elapsed = time.monotonic() - start
        text = f"{table.render(checks)}\nThis took {elapsed:.0f} s. The logs and every figure are in {out}."
        print(text, flush=True)
        (out / "table.txt").write_text(f"{machine}\n\n{text}\n", encoding="utf-8")
        outcomes = {check.name: asdict(check.result) | {"seconds": round(check.seconds, 1)} for check in checks}
        (out / "results.json").write_text(json.dumps({"machine": machine, "checks": outcomes}, indent=1))
    return int(any(check.result.status.is_bad for check in checks))

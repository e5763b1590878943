"""The second part: a run that is killed and started again must end bit for bit like an uninterrupted one."""

from collections.abc import Iterator
from functools import partial

from gpu_check.checks import Check, Failed, Result, Status
from gpu_check.run_folder import RunFolder, read_safetensors
from gpu_check.session import Session
from gpu_check.subjects import Subject, subjects

STEPS = 70
SAVE_EVERY = 7  # An epoch has another number of steps, so the run continues from the middle of one.
OVERRIDES = [
    f"train={{duration: {STEPS} steps, eval_every: {STEPS} steps}}",
    f"checkpoint={{every: {SAVE_EVERY} steps, keep: all}}",
]


def first_difference(run: RunFolder, reference: RunFolder) -> tuple[int, str] | None:
    """Returns the first step whose checkpoints differ, and what differs. state.json holds times, so it is left out."""
    for step in range(SAVE_EVERY, STEPS + 1, SAVE_EVERY):
        for name in "model.safetensors", "optimizer.safetensors":
            files = [folder.checkpoint(step) / name for folder in (run, reference)]
            if files[0].read_bytes() != files[1].read_bytes():
                ours, theirs = map(read_safetensors, files)
                odd = [tensor for tensor in theirs if ours.get(tensor) != theirs[tensor]]
                return step, f"{len(odd)} of {len(theirs)} tensors in {name} differ: {', '.join(odd[:3])}"
    return None


def kill_and_resume(session: Session, subject: Subject, precision: str, *settings: str) -> Result:
    recipe, overrides = subject.recipe("adamw", precision), [*session.on_device, *OVERRIDES, *settings]
    command, run = session.prepare(recipe, *overrides)
    was_killed = session.run(command, kill_when=run.checkpoint(SAVE_EVERY).exists).was_killed
    saved = max(run.saved_steps(), default=0)
    if not was_killed or not 0 < saved < STEPS:
        raise Failed(f"the kill did not land in mid-run: {saved} of {STEPS} steps had been saved")
    if f"resuming from {run.checkpoint(saved)}" not in session.run(command).errors:
        raise Failed(f"the second command did not say that it continued from step {saved}")

    reference = session.train(recipe, *overrides)
    if found := first_difference(run, reference):
        step, what = found
        cause = "even before the kill, so a step is not deterministic" if step <= saved else "only after the resume"
        raise Failed(f"the runs differ {cause}\nat step {step}, {what}")
    if run.losses() != reference.losses():
        raise Failed("the checkpoints are identical, but the logged losses are not")
    return Result(Status.PASSED, f"continued from step {saved} of {STEPS}, bit for bit")


def checks(session: Session) -> Iterator[Check]:
    named = subjects(session.data)
    offloaded = partial(kill_and_resume, session, named["llama"], "bf16", "parallel.offload=optimizer")
    yield Check("resume offloaded", "llama bf16", offloaded)
    for subject in named.values():
        for precision in "fp32", "bf16":
            yield Check(f"resume {subject.name}", precision, partial(kill_and_resume, session, subject, precision))

"""TensorBoard's own reader sees the curves of metrics.jsonl."""

import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from peers import command


def assert_curves_match(run, readers):
    for split, scope, prefix in [
        ("train", {"scope": "step"}, ""),
        ("train", {"scope": "epoch"}, "epoch/"),
        ("eval", {}, ""),
    ]:
        lines = command.metrics(run, split=split, **scope)
        assert lines
        for name in ("loss", "accuracy"):
            curve = readers[split].Reload().Scalars(prefix + name)
            assert [point.step for point in curve] == [line["step"] for line in lines]
            assert [point.value for point in curve] == pytest.approx([line[name] for line in lines], rel=1e-6)


def open_readers(run):
    return {split: EventAccumulator(str(run / "tensorboard" / split)).Reload() for split in ("train", "eval")}


def test_one_value_for_each_step_after_a_resume(recipe, tmp_path):
    run = tmp_path / "run"
    recipe["train"]["eval_every"] = "4 steps"
    recipe["checkpoint"] = {"every": "10 steps"}
    command.train(recipe, run, "--stop-at", "15 steps")
    open_all_along = open_readers(run)
    shutil.rmtree(run / "checkpoints" / "step-15")
    command.train(recipe, run)
    assert [line["step"] for line in command.metrics(run, scope="step")] == list(range(1, 21))
    assert_curves_match(run, open_readers(run))
    assert_curves_match(run, open_all_along)

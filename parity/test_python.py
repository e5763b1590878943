"""The package `stoker`, which drives the command."""

import copy
import os
import signal
import subprocess
import sys

import numpy
import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

import stoker
from peers import command

X = torch.arange(120.0).square().sin().view(40, 3)
Y = (X.sum(1) > 0).long()
IN_ORDER = {"loader.shuffle": False, "train.device": "cpu"}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def network(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, outputs)).double()


def assert_trained_as_in_pytorch(module, start, loss, *targets, batch_size=32):
    optimizer = torch.optim.AdamW(start.parameters(), 1e-3)
    for x, *rest in zip(*(tensor.split(batch_size) for tensor in (X.double(), *targets)), strict=True):
        optimizer.zero_grad()
        loss(start(x), *rest).backward()
        optimizer.step()
    torch.testing.assert_close(module.state_dict(), start.state_dict(), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("ignored", [-100, 255])
def test_ignored_labels_and_class_weights_count_over_the_whole_batch(ignored):
    module, labels = network(), Y.masked_fill(torch.arange(40) % 7 < 3, ignored)
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 3.0]).double(), ignore_index=ignored, label_smoothing=0.1)
    overrides = IN_ORDER | {"parallel.data": 2, "train.micro_batch_size": 5}
    stoker.fit(module, (X.numpy(), labels.numpy()), loss, overrides=overrides, quiet=True)
    assert_trained_as_in_pytorch(module, network(), loss, labels)


def test_an_own_loss_with_two_targets_from_a_data_set():
    def loss(output, kind, size):
        return functional.cross_entropy(output[:, :2], kind) + functional.huber_loss(output[:, 2], size)

    module, sizes = network(3), X[:, 0].double()
    samples = torch.utils.data.TensorDataset(X, Y, sizes)
    run = stoker.fit(module, samples, loss, targets=2, eval=samples, overrides=IN_ORDER, quiet=True)
    assert_trained_as_in_pytorch(module, network(3), loss, Y, sizes)
    expected = loss(module(X.double()), Y, sizes).item()
    assert run.metrics[-1]["loss"] == pytest.approx(expected) == run.evaluate(samples)["loss"]
    torch.testing.assert_close(run.predict(X.numpy()), module(X.double()))
    assert "<iframe" in run._repr_html_()


def test_a_model_of_transformers_takes_a_dict():
    torch.manual_seed(0)
    config = transformers.AlbertConfig(
        vocab_size=20,
        embedding_size=8,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
    )
    module, ids = transformers.AlbertForSequenceClassification(config).eval(), torch.randint(1, 20, (40, 6))
    samples = {"labels": Y, "attention_mask": (torch.arange(6) < 4 + Y[:, None]).long(), "input_ids": ids}
    run = stoker.fit(module, samples, functional.cross_entropy, epochs=2, quiet=True)
    assert not module.training
    del samples["labels"]
    torch.testing.assert_close(run.predict(samples), module(**samples).logits)


SCRIPT = """
import stoker, torch
x = torch.arange(120.0).square().sin().view(40, 3)
module = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.Linear(8, 3))
overrides = {"checkpoint.every": "100 epochs"}
stoker.fit(module, (x, x), torch.nn.MSELoss(), epochs=400, batch_size=2, out="run", overrides=overrides)
"""


def test_ctrl_c_saves_and_the_same_script_continues():
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as script:
        next(line for line in script.stderr if line.startswith("epoch"))
        os.killpg(script.pid, signal.SIGINT)
        assert script.stderr.read().rstrip().endswith("KeyboardInterrupt")
    stopped = stoker.Run("run").metrics[-1]["step"]
    again = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert "resuming from" in again.stderr
    assert 0 < stopped < stoker.Run("run").metrics[-1]["step"] == 8000


def test_a_finished_run_is_extended_by_its_own_module_and_refuses_another():
    module, whole = network(), network()
    for epochs in 1, 2:
        stoker.fit(module, (X, Y), functional.cross_entropy, epochs=epochs, out="run", quiet=True)
    stoker.fit(whole, (X, Y), functional.cross_entropy, epochs=2, quiet=True)
    torch.testing.assert_close(module.state_dict(), whole.state_dict(), rtol=0, atol=0)
    other = copy.deepcopy(module)
    nn.init.zeros_(other[0].weight)
    for refused in {"lr": 0.5}, {"fresh": True, "optimizer": "adamx"}:
        with pytest.raises(stoker.InputError):
            stoker.fit(module, (X, Y), functional.cross_entropy, epochs=2, out="run", quiet=True, **refused)
        with pytest.raises(stoker.InputError, match="other weights"):
            stoker.fit(other, (X, Y), functional.cross_entropy, epochs=2, out="run", quiet=True)


def test_a_run_without_a_checkpoint_starts_from_the_new_module():
    failed, module = network(), network()
    nn.init.constant_(failed[2].weight, torch.nan)
    with pytest.raises(stoker.Error, match="diverged"):
        stoker.fit(failed, (X, Y), functional.cross_entropy, overrides=IN_ORDER, out="run", quiet=True)
    stoker.fit(module, (X, Y), functional.cross_entropy, overrides=IN_ORDER, out="run", quiet=True)
    assert_trained_as_in_pytorch(module, network(), functional.cross_entropy, Y)


class WithLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = network(1)

    def forward(self, x):
        output = self.inner(x).squeeze()
        return {"loss": (output - x[:, 0]).square().mean(), "output": output}


@pytest.mark.parametrize("batch_size", [32, 39])
def test_a_module_returns_its_own_loss_also_for_one_sample(batch_size):
    module, start = WithLoss(), WithLoss()
    stoker.fit(
        module, (X,), lambda output: output["loss"], targets=0, batch_size=batch_size, overrides=IN_ORDER, quiet=True
    )
    assert_trained_as_in_pytorch(module, start, lambda output: output["loss"], batch_size=batch_size)


def test_small_integer_labels_have_an_accuracy():
    module = network()
    run = stoker.fit(module, (X, Y.byte()), functional.cross_entropy, quiet=True)
    expected = (module(X.double()).argmax(1) == Y).double().mean().item()
    assert run.evaluate((X, Y.int()))["accuracy"] == pytest.approx(expected)


class Tricky(nn.Linear):
    """It changes a tensor under no_grad, and copies of a buffer and of a parameter, all in place."""

    def __init__(self):
        torch.manual_seed(0)
        super().__init__(3, 2, dtype=torch.float64)
        self.register_buffer("hidden", torch.tensor([True, False]))

    def forward(self, x):
        y = super().forward(x).clone()
        with torch.no_grad():
            y.clamp_(min=-0.1)
        offsets, shifts = self.hidden.double(), self.bias.expand(x.shape[0], -1).contiguous()
        offsets.mul_(-0.5)
        shifts[:, 0] += y[:, 1]
        return y + offsets + shifts


def test_changes_in_place_keep_their_meaning():
    module = Tricky()
    run = stoker.fit(module, (X, Y), functional.cross_entropy, overrides=IN_ORDER, quiet=True)
    assert_trained_as_in_pytorch(module, Tricky(), functional.cross_entropy, Y)
    torch.testing.assert_close(run.predict(X), module(X.double()))


class Centring(nn.Linear):
    def __init__(self):
        super().__init__(3, 2)
        self.register_buffer("centre", torch.zeros(3))

    def forward(self, x):
        if self.training:
            self.centre.lerp_(x.mean(0), 0.5)
        return super().forward((x - self.centre).sin())


def test_recomputation_sees_the_buffers_of_the_first_pass():
    start = nn.Sequential(Centring(), nn.Tanh(), nn.Linear(2, 2)).double()
    recomputed = copy.deepcopy(start)
    stoker.fit(
        recomputed, (X, Y), functional.cross_entropy, overrides=IN_ORDER | {"train.recompute": "all"}, quiet=True
    )
    assert_trained_as_in_pytorch(recomputed, start, functional.cross_entropy, Y)


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else x[:, :2]


class Counting(nn.Linear):
    def forward(self, x):
        return super().forward(x).view(len(x), 2)


class Augmenting(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        return X[index] + torch.rand(3), Y[index]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"module": Branching(3, 2)}, "cannot capture the module Branching.*tensor's values"),
        ({"module": Counting(3, 2)}, "fixes the batch size"),
        ({"train": (X, Y[:5])}, "a row for each sample"),
        ({"train": (X, numpy.array(["a"] * 40))}, "must be numbers"),
        ({"train": Augmenting(X)}, "random transforms"),
        ({"module": Centring(), "overrides": {"parallel.data": 2}}, "data ranks would disagree"),
        ({"loss": lambda output, _: (output * torch.randn_like(output)).mean()}, "draws random numbers"),
        ({"optimizer": "adamx"}, "did you mean"),
        ({"overrides": {"train.clip_nrom": 1}}, "clip_norm"),
        ({"loss": nn.CrossEntropyLoss(reduction="sum"), "overrides": {"parallel.data": 2}}, "not a mean"),
        (
            {
                "train": (X, Y.masked_fill(torch.arange(40) == 29, -100)),
                "loss": nn.NLLLoss(),
                "overrides": {"train.micro_batch_size": 4},
            },
            "not a mean",
        ),
        ({"module": network(1), "train": (X, X[:, 0]), "loss": nn.MSELoss()}, "compares each sample with all others"),
        ({"train": (X, Y + 1)}, "must be from 0 to 1"),
        ({"overrides": {"checkpoint.every": "never"}}, "cannot be never"),
    ],
)
def test_errors_say_why(change, message):
    with pytest.raises(stoker.InputError, match=message):
        stoker.fit(**{"module": network(), "train": (X, Y), "loss": functional.cross_entropy} | change, quiet=True)


def test_a_recipe_trains_and_predicts_texts(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\n")
    (tmp_path / "my: table.csv").write_text("text,label\n" + "good,yes\nbad,no\n" * 8)
    recipe = {
        "task": "text_classification",
        "data": {"type": "text_table", "train": "my: table.csv", "vocab": "vocab.txt"},
        "model": {"type": "bert", "hidden": 16, "layers": 1, "heads": 2},
        "optimizer": {"type": "adamw", "lr": 0.01},
        "train": {"duration": "40 steps", "batch_size": 8},
    }
    run = stoker.train(recipe, quiet=True)
    assert [answer["label"] for answer in run.predict(["good", "bad\nbad"])] == ["yes", "no"]
    assert run.evaluate("my: table.csv")["accuracy"] == 1
    assert (run.export("exported") / "config.json").exists()


def test_an_archive_with_any_name_predicts_from_json_lines(tmp_path):
    module, ids = nn.Sequential(nn.Embedding(9, 3), nn.Flatten()), torch.arange(8).view(4, 2)
    program = torch.export.export(module, (ids,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, "mön net.pt2")
    save_file({"input0": ids, "target": torch.ones(4, 6)}, "samples.safetensors")
    recipe = {
        "task": "supervised",
        "data": {"type": "tensors", "train": "samples.safetensors"},
        "model": {"type": "exported", "file": "mön net.pt2"},
        "optimizer": {"type": "sgd", "lr": 0.1},
        "train": {"duration": "1 step", "batch_size": 4},
    }
    run = stoker.train(recipe, quiet=True)
    (tmp_path / "rows.jsonl").write_text("[1, 2]\r\n\r\n[3, 4]\r\n")
    printed = command.stoker("predict", run.folder, "rows.jsonl")
    torch.testing.assert_close(torch.tensor(numpy.loadtxt(printed.splitlines())).float(), run.predict(ids[:2] + 1))
    (tmp_path / "rows.jsonl").write_text("[1.7, 2]\n")
    refused = subprocess.run(
        [command.STOKER, "predict", run.folder, "rows.jsonl"], capture_output=True, text=True, check=False
    )
    assert "rows.jsonl:1" in refused.stderr and "whole numbers" in refused.stderr

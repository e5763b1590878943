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
from torch import nn
from torch.nn import functional

import stoker

X = torch.arange(120.0).square().sin().view(40, 3)
Y = (X.sum(1) > 0).long()
IN_ORDER = {"loader.shuffle": False, "train.device": "cpu"}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def network(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, outputs)).double()


def assert_trained_as_in_pytorch(module, start, loss, *targets):
    optimizer = torch.optim.AdamW(start.parameters(), 1e-3)
    for x, *rest in zip(*(tensor.split(32) for tensor in (X.double(), *targets)), strict=True):
        optimizer.zero_grad()
        loss(start(x), *rest).backward()
        optimizer.step()
    torch.testing.assert_close(module.state_dict(), start.state_dict(), rtol=1e-9, atol=1e-12)


def test_ignored_labels_and_class_weights_count_over_the_whole_batch():
    module, labels = network(), Y.masked_fill(torch.arange(40) % 7 < 3, -100)
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 3.0]).double(), label_smoothing=0.1)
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
    with pytest.raises(stoker.InputError, match="another recipe"):
        stoker.fit(other, (X, Y), functional.cross_entropy, epochs=2, out="run", quiet=True)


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

"""Small tables for the everyday recipes, and helpers that run exports in transformers and ONNX Runtime."""

import csv
import json
import random

import onnx
import onnxruntime
import torch
from PIL import Image

from peers import command

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "It's fine.",
    "Déjà vu:  naïve ﬁxes cost ½ a day, or 1,250.50 €!",
    "東京は晴れです。 Привет, мир 😀",
    "don't <mask> or [MASK] the e-mail @me #now",
    "\uff21\uff22\uff23 é a\u00a0b \u200d supercalifragilistic",
]
WORDS = ["red", "green", "blue", "Paris", "Anna", "unbelievably", "cats", "ran", "42", "café", "of", "the", "Smith's"]


def write_table(file, rows):
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return file


def sentences(count, seed=0):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS, k=generator.randint(3, 9))) + f" {number}" for number in range(count)]


def colours_in(text):
    return [colour for colour in WORDS[:3] if colour in text.split()]


def write_pictures(folder, count, side):
    torch.manual_seed(0)
    files = [folder / f"{number}.png" for number in range(count)]
    for file in files:
        coarse = Image.fromarray(torch.randint(256, (7, 7, 3), dtype=torch.uint8).numpy())
        coarse.resize((side, side), Image.Resampling.BICUBIC).save(file)
    return files


def fine_tune(folder, recipe, table, *overrides, steps=2):
    """Trains a built-in recipe briefly, evaluates it on its training table, and exports it in both formats."""
    settings = [
        f"data.train={table}",
        f"data.eval={table}",
        f"train.duration={max(1, steps)} steps",
        "train={batch_size: 4, precision: fp32}",
    ]
    settings += ["schedule=constant", "schedule.warmup=null", "checkpoint.best=null", "train.eval_every=1000 steps"]
    command.stoker("train", recipe, *settings, *overrides, "--stop-at", f"{steps} steps", "--out", folder / "run")
    return folder / "run", export_both(folder)


def export_both(folder):
    command.stoker("export", folder / "run", folder / "onnx", "--format", "onnx")
    command.stoker("export", folder / "run", folder / "export")
    return folder / "export"


def predict(model, inputs, *flags):
    return [json.loads(line) for line in command.stoker("predict", model, *inputs, "--json", *flags).splitlines()]


def predict_texts(model, texts, folder, *flags):
    (folder / "lines.txt").write_text("".join(f"{text}\n" for text in texts))
    return predict(model, [folder / "lines.txt"], *flags)


def log_probabilities(answers, config):
    """Probabilities fix a classifier's logits but for a constant."""
    rows = [{guess["label"]: guess["probability"] for guess in answer["top"]} for answer in answers]
    names = [config.id2label[number] for number in range(config.num_labels)]
    return torch.tensor([[row[name] for name in names] for row in rows], dtype=torch.float64).log()


def run_onnx(folder, inputs):
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    assert {one.name for one in session.get_inputs()} == set(inputs)
    return [torch.tensor(output) for output in session.run(None, {name: x.numpy() for name, x in inputs.items()})]


def assert_near(ours, theirs, what, tolerance=1e-4):
    print(f"{what}: {(ours.double() - theirs.double()).abs().max():.1e}")
    torch.testing.assert_close(ours.double(), theirs.double(), rtol=0, atol=tolerance)

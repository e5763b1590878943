"""Whole runs of the everyday recipes, and of their twins in PyTorch, which take their settings from Stoker's run."""

import json
import math
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import seqeval.metrics
import timm
import torch
import transformers
import yaml
from PIL import Image
from sklearn import metrics
from torch import Tensor
from torch.nn import functional
from torchvision.transforms import functional as tv

from bench.everyday_jobs import JOBS, Job, Rows
from bench.measure import KEEP_FREED_MEMORY, Settings, run
from peers import command, twin

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def compare(name: str, data: Path, settings: Settings) -> str:
    """Each side chooses its checkpoint on its own holdout. The times are those of the training loops."""
    scratch = Path(tempfile.mkdtemp(dir=settings.scratch))
    job, folder = JOBS[name](data, scratch), scratch / "run"
    command.stoker("train", job.recipe, *job.settings, settings.override, "--out", folder)
    ours = json.loads(command.stoker("eval", folder, "--data", job.test_file, "--json"))
    last = command.metrics(folder, split="eval")[-1]
    theirs = json.loads(
        run([sys.executable, "-m", "bench.everyday", name, str(data), str(folder)], KEEP_FREED_MEMORY)[0]
    )
    if ours["samples"] != len(job.test):
        sys.exit(f"{name}: Stoker scored {ours['samples']} test samples, but PyTorch scored {len(job.test)}")
    return (
        f"{name}, {last['step']} steps: a test {job.metric} of {ours[job.metric]:.4f} in {last['elapsed']:.0f} s; "
        f"in PyTorch, {theirs['score']:.4f} in {theirs['seconds']:.0f} s"
    )


class Twin:
    """A pretrained model with the head, the loss and the metric of a job. A sample is its inputs and its target."""

    def __init__(self, job: Job) -> None:
        self.metric, self.takes_pictures = job.metric, job.recipe.startswith("image")
        labels = [label for _, label in job.train]
        self.classes = sorted({name for label in labels for name in (label if isinstance(label, list) else [label])})
        outputs = 1 if job.metric == "rmse" else len(self.classes)
        self.scale = torch.std_mean(torch.tensor(labels if job.metric == "rmse" else [0, 1]).float())
        self.model: Any
        if self.takes_pictures:
            self.model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=outputs).to(
                memory_format=torch.channels_last
            )
            return
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MINILM)
        kinds: Any = {"mrr": transformers.AutoModel, "f1": transformers.AutoModelForTokenClassification}
        self.model = kinds.get(job.metric, transformers.AutoModelForSequenceClassification).from_pretrained(
            MINILM, num_labels=outputs
        )

    def encode(self, inputs: Any, label: Any) -> tuple[Tensor, Tensor]:
        if self.metric == "f1":
            tokens = self.tokenizer(inputs, is_split_into_words=True)
            tags = torch.full([len(tokens.input_ids)], -100)
            for word, tag in enumerate(label):
                if span := tokens.word_to_tokens(word):
                    tags[span.start] = self.classes.index(tag)
            return torch.tensor(tokens.input_ids), tags

        def ids(text: str) -> Tensor:
            return torch.tensor(self.tokenizer(text, truncation=True, max_length=128).input_ids)

        x = (
            tv.normalize(tv.to_tensor(Image.open(inputs)), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
            if self.takes_pictures
            else ids(inputs)
        )
        match self.metric:
            case "mrr":
                return x, ids(label)
            case "micro_f1":
                return x, torch.tensor([float(name in label) for name in self.classes])
            case "rmse":
                return x, (torch.tensor([float(label)]) - self.scale[1]) / self.scale[0]
        return x, torch.tensor(self.classes.index(label))

    def outputs(self, inputs: list[Tensor]) -> Tensor:
        if self.takes_pictures:
            x = torch.stack(inputs)
            return torch.as_tensor(self.model(x.contiguous(memory_format=torch.channels_last)))
        if (
            self.metric == "mrr" and len(inputs) > 32
        ):  # Parts of similar length save padding, and leave the batch as it is.
            order = torch.tensor([len(x) for x in inputs]).argsort()
            return torch.cat([self.outputs([inputs[i] for i in part]) for part in order.split(32)])[order.argsort()]
        ids = torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True)
        result: Tensor = self.model(ids, attention_mask=ids > 0)[0]
        if self.metric == "mrr":
            return functional.normalize((result * (ids > 0)[..., None]).sum(1))
        return result[ids > 0] if self.metric == "f1" else result

    def forward(self, samples: Rows) -> tuple[Tensor, Tensor]:
        inputs, targets = (list(column) for column in zip(*samples, strict=True))
        if self.metric == "mrr":
            queries, matches = self.outputs(inputs + targets).chunk(2)
            return queries, matches
        return self.outputs(inputs), (torch.cat if self.metric == "f1" else torch.stack)(targets)

    def loss(self, samples: Rows) -> Tensor:
        outputs, targets = self.forward(samples)
        if self.metric == "mrr":
            return functional.cross_entropy(20 * outputs @ targets.T, torch.arange(len(samples)))
        losses: Any = {"micro_f1": functional.binary_cross_entropy_with_logits, "rmse": functional.mse_loss}
        return torch.as_tensor(losses.get(self.metric, functional.cross_entropy)(outputs, targets))

    @torch.no_grad()
    def score(self, samples: Rows) -> float:
        self.model.eval()
        samples = sorted(samples, key=lambda sample: len(sample[0]))
        parts = [self.forward(samples[first : first + 64]) for first in range(0, len(samples), 64)]
        outputs, targets = (torch.cat(column) for column in zip(*parts, strict=True))
        match self.metric:
            case "mrr":
                return float(
                    metrics.label_ranking_average_precision_score(torch.eye(len(samples)), outputs @ targets.T)
                )
            case "micro_f1":
                return float(metrics.f1_score(targets, outputs >= 0, average="micro"))
            case "rmse":
                return float(metrics.root_mean_squared_error(targets, outputs) * self.scale[0])
            case "f1":
                sizes = [int((tags >= 0).sum()) for _, tags in samples]
                sides = (numbers[targets >= 0].split(sizes) for numbers in (targets, outputs.argmax(1)))
                return float(
                    seqeval.metrics.f1_score(*([[self.classes[n] for n in row] for row in side] for side in sides))
                )
        return float(metrics.accuracy_score(targets, outputs.argmax(1)))


def batches_of(samples: Rows, size: int, groups_by_length: bool) -> list[Rows]:
    """Like `group_by_length` in transformers' Trainer, this sorts 50 batches at a time by length, to save padding."""
    shuffled = random.sample(samples, len(samples))
    for first in range(0, len(samples) if groups_by_length else 0, 50 * size):
        shuffled[first : first + 50 * size] = sorted(shuffled[first : first + 50 * size], key=lambda one: len(one[0]))
    batches = [shuffled[first : first + size] for first in range(0, len(samples), size)]
    return random.sample(batches, len(batches))


def train_twin(job: Job, folder: Path) -> dict[str, float]:
    recipe, evaluations = yaml.safe_load((folder / "recipe.yaml").read_text()), command.metrics(folder, split="eval")
    torch.set_num_threads(recipe["train"]["threads"])
    torch.manual_seed(0)
    random.seed(0)
    model = Twin(job)
    samples = [model.encode(*row) for row in random.sample(job.train, len(job.train))]
    held, samples, size = (
        samples[: evaluations[0]["samples"]],
        samples[evaluations[0]["samples"] :],
        recipe["train"]["batch_size"],
    )

    parameters = list(model.model.parameters())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1]},
        {"params": [p for p in parameters if p.dim() <= 1]} | ({} if model.takes_pictures else {"weight_decay": 0}),
    ]
    optimizer = twin.optimizer(
        {key: recipe["optimizer"][key] for key in ("type", "lr", "weight_decay", "betas", "eps")}, groups, fused=True
    )
    steps = math.ceil(len(samples) / size)
    schedule: Any = transformers.get_scheduler(
        "cosine" if model.takes_pictures else "linear", optimizer, steps // 2, steps * len(evaluations)
    )
    start, sign, best = time.perf_counter(), -1 if job.metric == "rmse" else 1, (-math.inf, {"": torch.empty(0)})
    for _ in evaluations:
        model.model.train()
        for batch in batches_of(samples, size, job.metric != "mrr"):
            model.loss(batch).backward()
            if not model.takes_pictures:
                torch.nn.utils.clip_grad_norm_(parameters, recipe["train"]["clip_norm"])
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        if (score := sign * model.score(held)) > best[0]:
            best = score, {name: tensor.clone() for name, tensor in model.model.state_dict().items()}
    seconds = time.perf_counter() - start
    model.model.load_state_dict(best[1])
    return {"score": model.score([model.encode(*row) for row in job.test]), "seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(train_twin(JOBS[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]).parent), Path(sys.argv[3]))))

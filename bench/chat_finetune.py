"""A whole run of the built-in recipe chat-finetune, and of its twin in PEFT."""

import json
import math
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import torch
import yaml

from bench.measure import KEEP_FREED_MEMORY, Settings, run
from peers import command, language, twin

Samples = list[language.Sample]


def compare(data: Path, settings: Settings, duration: str | None) -> str:
    """Both sides choose their checkpoint on the same tenth of train.json. The times leave out the test loss."""
    folder = Path(tempfile.mkdtemp(dir=settings.scratch), "run")
    rows = language.read_rows(data / "train.json")
    random.Random(0).shuffle(rows)
    overrides = [settings.override]
    for split, part in {"eval": rows[: len(rows) // 10], "train": rows[len(rows) // 10 :]}.items():
        folder.with_name(f"{split}.json").write_text(json.dumps(part))
        overrides.append(f"data.{split}={folder.with_name(f'{split}.json')}")
    overrides += [f"train.duration={duration}"] if duration else []
    # Both sides download the model outside the timing.
    command.stoker("train", "chat-finetune", *overrides, "--stop-at", "0 steps", "--out", folder.with_name("unstarted"))
    language.load_model(language.CHAT_MODEL)

    start = time.perf_counter()
    _, our_peak = run([str(command.STOKER), "train", "chat-finetune", *overrides, "--out", str(folder)])
    middle = time.perf_counter()
    output, their_peak = run([sys.executable, "-m", "bench.chat_finetune", str(folder), str(data)], KEEP_FREED_MEMORY)
    theirs = json.loads(output)
    their_seconds = time.perf_counter() - middle - theirs["test_seconds"]

    ours = json.loads(command.stoker("eval", folder, "--data", data / "test.json", "--json"))
    if ours["tokens"] != theirs["tokens"]:
        sys.exit(f"chat-finetune: Stoker scored {ours['tokens']} test tokens, but PEFT scored {theirs['tokens']}")
    evaluations = command.metrics(folder, split="eval")
    best = min(evaluations, key=lambda line: line["loss"])
    return (
        f"chat-finetune for {evaluations[-1]['step']} steps: a test loss of {ours['loss']:.4f} from step "
        f"{best['step']}, in {middle - start:.0f} s and {our_peak / 1e6:.0f} MB; in PEFT, {theirs['loss']:.4f} from "
        f"step {theirs['step']}, in {their_seconds:.0f} s and {their_peak / 1e6:.0f} MB"
    )


def count_scored(samples: Samples) -> int:
    return sum(len(sample.ids) - sample.prompt_length for sample in samples)


@torch.no_grad()
def evaluate(model: Any, samples: Samples, batch_size: int) -> float:
    groups = language.in_groups(sorted(samples, key=lambda sample: len(sample.ids)), batch_size)
    total = sum(count_scored(group) * float(language.loss_on_scored(model, language.pad(group))) for group in groups)
    return total / count_scored(samples)


@torch.no_grad()
def check_packing(model: Any, samples: Samples) -> None:
    packed, padded = (float(language.loss_on_scored(model, join(samples))) for join in (language.pack, language.pad))
    if not math.isclose(packed, padded, rel_tol=1e-4):
        sys.exit(f"transformers has a loss of {packed} on packed samples, but of {padded} on padded ones")


def shuffled_batches(samples: Samples, batch_size: int) -> Iterator[language.Batch]:
    """Grouping by length would change what is learnt, so the batches are random, and packed to avoid padding."""
    generator = random.Random(0)
    while True:
        yield from map(language.pack, language.in_groups(generator.sample(samples, len(samples)), batch_size))


def warm_cosine(updates: int, warmup: int, steps: int) -> float:
    if updates < warmup:
        return (updates + 1) / warmup
    return (1 + math.cos(math.pi * (updates - warmup) / max(1, steps - warmup))) / 2


def with_adapters(options: dict[str, Any]) -> Any:
    alpha = 2 * options["rank"] if options["alpha"] == "auto" else options["alpha"]
    config = peft.LoraConfig(
        r=options["rank"], lora_alpha=alpha, lora_dropout=options["dropout"], target_modules="all-linear"
    )
    return peft.get_peft_model(language.load_model(language.CHAT_MODEL), config)


def train_twin(folder: Path, data: Path) -> dict[str, float]:
    """Takes its settings, its two splits and the steps at which it evaluates from Stoker's run."""
    recipe, evaluations = yaml.safe_load((folder / "recipe.yaml").read_text()), command.metrics(folder, split="eval")
    size, eval_steps = recipe["train"]["batch_size"], [evaluation["step"] for evaluation in evaluations]
    torch.set_num_threads(recipe["train"]["threads"])
    torch.manual_seed(0)
    samples, held = (language.read_samples(folder.with_name(name)) for name in ("train.json", "eval.json"))
    model = with_adapters(recipe["lora"]).eval()
    check_packing(model, samples[:2])

    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    options = {key: recipe["optimizer"][key] for key in ("type", "lr", "weight_decay", "betas", "eps")}
    optimizer = twin.optimizer(options, trained, fused=True)
    warmup, steps = int(recipe["schedule"]["warmup"].removesuffix(" steps")), eval_steps[-1]
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda updates: warm_cosine(updates, warmup, steps))
    best_loss, best_step, best_weights = math.inf, 0, []
    for step, batch in zip(range(1, steps + 1), shuffled_batches(samples, size), strict=False):
        language.loss_on_scored(model.train(), batch).backward()
        torch.nn.utils.clip_grad_norm_(trained, recipe["train"]["clip_norm"])
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step in eval_steps and (loss := evaluate(model.eval(), held, size)) < best_loss:
            best_loss, best_step, best_weights = loss, step, [parameter.detach().clone() for parameter in trained]

    start = time.perf_counter()
    for parameter, weight in zip(trained, best_weights, strict=True):
        parameter.data = weight
    test = language.read_samples(data / "test.json")
    result = {"loss": evaluate(model.eval(), test, size), "tokens": count_scored(test), "step": best_step}
    return result | {"test_seconds": time.perf_counter() - start}


if __name__ == "__main__":
    print(json.dumps(train_twin(Path(sys.argv[1]), Path(sys.argv[2]))))

"""The LoRA rows: SmolLM2-135M-Instruct with rank 16 on all linear layers, against PEFT."""

import random
import tempfile
from pathlib import Path
from typing import Any

import peft

from bench import peer
from bench.language import LanguageContest
from bench.measure import Settings
from bench.workloads import Workload
from peers import command, language


def load_with_adapters(adapters: Path, **options: object) -> Any:
    base = language.load_model(language.CHAT_MODEL, **options)
    return peft.PeftModel.from_pretrained(base, adapters, is_trainable=True)


def choose_rows(file: Path, workload: Workload) -> list[language.Row]:
    """Returns batches of nearly equal length, from evenly spaced quantiles of the file's lengths.

    The longest batches come first, and the warm-up repeats them, so neither side's memory grows while it is timed.
    """
    rows, samples = language.read_rows(file), language.read_samples(file)
    order = sorted(range(len(rows)), key=lambda number: -len(samples[number].ids))
    size, steps = workload.batch_size, workload.timed_steps
    starts = [(2 * step + 1) * (len(rows) - size) // (2 * steps) for step in range(steps)]
    starts = starts[: workload.warmup_steps] + starts
    return [rows[number] for start in starts for number in order[start : start + size]]


class LoraContest(LanguageContest):
    """The batches need next to no padding, so skipping it gains Stoker nothing."""

    PEER = "bench.lora"

    def __init__(self, workload: Workload, file: Path, settings: Settings, **columns: str) -> None:
        self.columns = columns
        chosen = Path(tempfile.mkdtemp(dir=settings.scratch), "chosen.jsonl")
        super().__init__(workload, language.write_rows(chosen, choose_rows(file, workload)), settings)
        self.take_batches(language.read_samples(chosen))

    def make_recipe(self) -> command.Recipe:
        return super().make_recipe() | {
            "data": {"type": "chat", "train": str(self.data), **self.columns},
            "init": {"from": f"hf://{language.CHAT_MODEL}"},
            "lora": {"rank": 16},
        }

    def export_start(self) -> Path:
        command.train(self.recipe, self.folder / "unstarted", "--stop-at", "0 steps")
        command.stoker("export", self.folder / "unstarted", self.folder / "start", "--format", "peft")
        return self.folder / "start"

    def load_twin(self, **options: object) -> Any:
        return load_with_adapters(self.start, **options)


def side(rank: peer.Rank) -> dict[str, float]:
    samples, workload = language.read_samples(rank.data), rank.workload
    if not rank.is_tuned:  # A tutorial does not group its samples by length.
        first = workload.warmup_steps * workload.batch_size
        samples[first:] = random.Random(0).sample(samples[first:], len(samples) - first)
    groups = language.in_groups(samples, workload.batch_size)
    batches = [language.pad(group[rank.number :: workload.ranks]) for group in groups]
    loss_of = language.loss_on_scored if rank.is_tuned else language.loss_as_written
    return rank.train_on_text(load_with_adapters(rank.start), loss_of, batches)


if __name__ == "__main__":
    peer.main(side)

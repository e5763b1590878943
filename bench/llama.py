"""The Llama row: a small model from scratch on full windows of generated text, against transformers' model."""

import tempfile
from pathlib import Path
from typing import Any

import transformers

from bench import peer
from bench.language import LanguageContest
from bench.measure import Settings
from bench.workloads import Workload
from gpu_check import byte_pairs
from peers import command, language

VOCABULARY = 8192
LENGTH = 1024


def read_windows(folder: Path, length: int) -> list[language.Sample]:
    """Each window has `length` inputs, and its last label is the next window's first input."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = [*tokenizer.encode((folder / "corpus.txt").read_text()), tokenizer.eos_token_id]
    return [language.Sample(ids[start : start + length + 1]) for start in range(0, len(ids) - 1, length)]


class LlamaContest(LanguageContest):
    """The corpus is one document, so Stoker gains nothing by ending attention at the boundaries of documents."""

    PEER = "bench.llama"

    def __init__(self, workload: Workload, settings: Settings, length: int = LENGTH) -> None:
        self.length = length
        folder = byte_pairs.write_tokenizer(Path(tempfile.mkdtemp(dir=settings.scratch)), VOCABULARY)
        windows = (workload.warmup_steps + workload.timed_steps) * workload.batch_size
        byte_pairs.write_document(folder / "corpus.txt", VOCABULARY, windows * length)
        super().__init__(workload, folder, settings)
        self.take_batches(read_windows(folder, length))

    def make_recipe(self) -> command.Recipe:
        files = {"vocab": str(self.data), "train": str(self.data / "corpus.txt")}
        return super().make_recipe() | {"data": {"type": "text_corpus", "max_length": self.length, **files}}

    def load_twin(self, **options: object) -> Any:
        return language.load_model(self.start, **options)


def side(rank: peer.Rank) -> dict[str, float]:
    groups = language.in_groups(read_windows(rank.data, LENGTH), rank.workload.batch_size)
    batches = [language.pad(group[rank.number :: rank.workload.ranks]) for group in groups]
    loss_of = language.loss_on_scored if rank.is_tuned else language.loss_as_written
    return rank.train_on_text(language.load_model(rank.start), loss_of, batches)


if __name__ == "__main__":
    peer.main(side)

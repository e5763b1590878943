"""The translation row: 3 + 3 layers of 256, 4,096 tokens, dropout 0.1 and AdamW, against transformers' model."""

import tempfile
from pathlib import Path
from statistics import mean

import transformers
from torch.utils.flop_counter import FlopCounterMode

from bench import text_side
from bench.measure import Contest
from bench.workloads import ADAMW, Workload
from peers import command, translation

WORKLOAD = Workload("translation", {"type": "transformer", "layers": 3, "hidden": 256}, ADAMW, 4096, 2, 4)
STEPS = WORKLOAD.warmup_steps + WORKLOAD.timed_steps


class TranslationContest(Contest):
    """Both sides take the same batches: some from all over the corpus, grouped by length as the whole of it is."""

    def __init__(self, corpus: Path | None, threads: int, scratch: Path, precision: str) -> None:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        corpus = corpus.resolve() if corpus else translation.write_stand_in(folder / "corpus")
        self.source = {"type": "parallel_text", "train": translation.files(corpus, "train")}
        super().__init__(WORKLOAD, folder, threads, scratch, precision)

        vocabulary = translation.Vocabulary(self.start)
        groups = vocabulary.group(translation.read(corpus, "train"), WORKLOAD.batch_size)
        self.batches = [groups[(2 * i + 1) * len(groups) // (2 * STEPS)] for i in range(STEPS)]
        translation.write(folder, "train", [pair for batch in self.batches for pair in batch])
        self.recipe["data"] |= {"train": translation.files(folder, "train"), "vocab": str(vocabulary.file)}

    def make_recipe(self) -> command.Recipe:
        recipe = super().make_recipe()
        recipe["train"]["batch_size"] = f"{WORKLOAD.batch_size} tokens"
        task = {"type": "translation", "label_smoothing": translation.SMOOTHING}
        return recipe | {"task": task, "data": self.source, "loader": {"shuffle": False}}

    def first_losses(self) -> tuple[float, float, int]:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(self.start, attn_implementation="eager").eval()
        losses, flops = [], []
        for pairs in self.batches:
            with FlopCounterMode(display=False) as counter:
                losses.append(translation.loss(model, translation.Vocabulary(self.start).pad(pairs)).item())
            flops.append(3 * counter.get_total_flops())
        return self.first_loss_of_stoker("model.dropout=0"), losses[0], round(mean(flops[WORKLOAD.warmup_steps :]))

    def peer_arguments(self, style: str) -> list[object]:
        return ["bench.translation", style, self.start, self.data, self.threads]


def main() -> None:
    """PyTorch's side, in a process of its own."""
    arguments = text_side.parse_arguments()
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(arguments.start).train()
    vocabulary = translation.Vocabulary(arguments.start)
    groups = vocabulary.group(translation.read(arguments.data, "train"), WORKLOAD.batch_size)
    loss_of = translation.loss if arguments.style == "as-written" else translation.loss_on_tokens
    text_side.time_steps(arguments, WORKLOAD, model, loss_of, [vocabulary.pad(pairs) for pairs in groups])


if __name__ == "__main__":
    main()

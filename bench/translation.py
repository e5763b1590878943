"""The translation row: 3 + 3 layers of 256, 4,096 tokens, dropout 0.1 and AdamW, against transformers' model."""

import tempfile
from pathlib import Path
from statistics import mean

import transformers
from torch.utils.flop_counter import FlopCounterMode

from bench import peer
from bench.measure import Contest, Settings
from bench.workloads import Workload
from peers import command, translation


class TranslationContest(Contest):
    """Both sides take the same batches: some from all over the corpus, grouped by length as the whole of it is."""

    PEER = "bench.translation"

    def __init__(self, workload: Workload, corpus: Path | None, settings: Settings) -> None:
        folder = Path(tempfile.mkdtemp(dir=settings.scratch))
        corpus = corpus.resolve() if corpus else translation.write_stand_in(folder / "corpus")
        self.source = {"type": "parallel_text", "train": translation.files(corpus, "train")}
        super().__init__(workload, folder, settings)

        vocabulary = translation.Vocabulary(self.start)
        groups = vocabulary.group(translation.read(corpus, "train"), self.workload.batch_size)
        steps = workload.warmup_steps + workload.timed_steps
        self.batches = [groups[(2 * i + 1) * len(groups) // (2 * steps)] for i in range(steps)]
        translation.write(folder, "train", [pair for batch in self.batches for pair in batch])
        self.recipe["data"] |= {"train": translation.files(folder, "train"), "vocab": str(vocabulary.file)}

    def make_recipe(self) -> command.Recipe:
        recipe = super().make_recipe()
        recipe["train"]["batch_size"] = f"{self.workload.batch_size} tokens"
        task = {"type": "translation", "label_smoothing": translation.SMOOTHING}
        return recipe | {"task": task, "data": self.source, "loader": {"shuffle": False}}

    def first_losses(self) -> tuple[float, float, int]:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(self.start, attn_implementation="eager").eval()
        losses, flops = [], []
        for pairs in self.batches:
            with FlopCounterMode(display=False) as counter:
                losses.append(translation.loss(model, translation.Vocabulary(self.start).pad(pairs)).item())
            flops.append(3 * counter.get_total_flops())
        return self.first_loss_of_stoker("model.dropout=0"), losses[0], round(mean(flops[self.workload.warmup_steps :]))


def side(rank: peer.Rank) -> dict[str, float]:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(rank.start)
    vocabulary = translation.Vocabulary(rank.start)
    groups = vocabulary.group(translation.read(rank.data, "train"), rank.workload.batch_size)
    loss_of = translation.loss_on_tokens if rank.is_tuned else translation.loss
    batches = [vocabulary.pad(pairs[rank.number :: rank.workload.ranks]) for pairs in groups]
    return rank.train_on_text(model, loss_of, batches)


if __name__ == "__main__":
    peer.main(side)

"""The BERT row: 4 layers of 256, 32 samples of 128 tokens, dropout 0.1 and AdamW, against transformers' model."""

import tempfile
from pathlib import Path

import transformers
from torch.utils.flop_counter import FlopCounterMode

from bench import peer
from bench.measure import Contest, Settings
from bench.workloads import Workload
from peers import bert, command


class BertContest(Contest):
    """The records have no padding, so skipping it gains Stoker nothing."""

    PEER = "bench.bert"

    def __init__(self, workload: Workload, settings: Settings) -> None:
        records, self.vocabulary = bert.write_stand_in(Path(tempfile.mkdtemp(dir=settings.scratch)), 192, padded=False)
        super().__init__(workload, records, settings)

    def make_recipe(self) -> command.Recipe:
        data = {"type": "bert_records", "train": str(self.data), "vocab": str(self.vocabulary)}
        return super().make_recipe() | {"task": "bert_pretraining", "data": data}

    def first_losses(self) -> tuple[float, float, int]:
        ours = self.first_loss_of_stoker("model.dropout=0")
        batch = {name: values[: self.workload.batch_size] for name, values in bert.read(self.data).items()}
        model = transformers.BertForPreTraining.from_pretrained(self.start, attn_implementation="eager")
        with FlopCounterMode(display=False) as counter:
            loss = bert.loss_on_slots(model.eval(), batch)
            loss.backward()
        return ours, loss.item(), counter.get_total_flops()


def side(rank: peer.Rank) -> dict[str, float]:
    model = transformers.BertForPreTraining.from_pretrained(rank.start)
    size, ranks = rank.workload.batch_size, rank.workload.ranks
    data = {name: rows[rank.number :: ranks].split(size // ranks) for name, rows in bert.read(rank.data).items()}
    batches = [dict(zip(data, values, strict=True)) for values in zip(*data.values(), strict=True)]
    return rank.train_on_text(model, bert.loss_on_slots if rank.is_tuned else bert.loss_as_written, batches)


if __name__ == "__main__":
    peer.main(side)

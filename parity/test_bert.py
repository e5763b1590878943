"""Stoker's BERT is transformers': the same tokens, logits and training, and weights that move both ways."""

import array
import itertools
import json
import random
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file

from peers import bert, command, twin
from peers.twin import distance, loaded_strictly

UNCASED, CASED = "google-bert/bert-base-uncased", "google-bert/bert-base-cased"


def every_character():
    """Each code point in and beside a word, and then seeded mixtures of awkward ones."""
    points = [chr(c) for c in range(1, sys.maxunicode + 1) if not 0xD800 <= c < 0xE000 and chr(c) not in "\r\n"]
    yield from (f"a{c}b {c}" for c in points)
    awkward = [*"aeAİßΣς \t#'é한中\u0301\u0323\u0345\u200d\u00ad\u3099か\u2028\U0001d165", "[SEP]", "[mask]", "##ing"]
    generator = random.Random(0)
    yield from ("a " + "".join(generator.choices(awkward, k=12)) + " a" for _ in range(20_000))


@pytest.mark.parametrize("model", [UNCASED, CASED])
def test_token_ids(model, text_files, tmp_path, monkeypatch):
    """Each line is a document, and so a row of the corpus's cache: the document's number, and then its tokens."""
    monkeypatch.setenv("STOKER_CACHE", str(tmp_path))
    real = (line for file in text_files for line in file.read_text().split("\n"))
    lines = [f"a {line} a" for line in itertools.chain(real, every_character())]
    (tmp_path / "corpus.txt").write_text("\n\n".join(lines))
    data = {"type": "text_corpus", "vocab": f"hf://{model}", "train": str(tmp_path / "corpus.txt"), "max_length": 4096}
    command.stoker("summary", "bert-wikitext", "data=null", f"data={json.dumps(data)}", "train.batch_size=1")

    values, ends = array.array("i"), array.array("q")
    for numbers, name in (values, "values.bin"), (ends, "ends.bin"):
        numbers.frombytes(next(tmp_path.rglob(name)).read_bytes())
    ours = ([token % 2**30 for token in values[start + 1 : end]] for start, end in itertools.pairwise([0, *ends]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(model).backend_tokenizer
    parts = (
        tokenizer.encode_batch_fast(lines[i : i + 50_000], add_special_tokens=False)
        for i in range(0, len(lines), 50_000)
    )
    theirs = (encoding.ids for part in parts for encoding in part)
    differing = [ascii(line) for line, a, b in zip(lines, ours, theirs, strict=True) if a != b]
    print(f"{len(lines)} lines, {len(values) - len(lines)} tokens")
    assert not differing, f"{len(differing)} lines differ: {differing[:80]}"


def test_bert_base_gives_the_same_logits(tmp_path):
    """Two logits are known by their difference, and the pre-training heads' by their losses."""
    pairs = [("The film is a delight.", "Übermorgen, 中文!"), ("dull", "It never gets going, " * 9), ("[MASK] me", "x")]
    rows = [json.dumps({"a": a, "b": b, "label": ["no", "yes"][i % 2]}) for i, (a, b) in enumerate(pairs)]
    (tmp_path / "table.jsonl").write_text("\n".join(rows))
    (tmp_path / "lines.txt").write_text("\n".join(map("\t".join, pairs)))
    recipe = {
        "extends": "bert-finetune",
        "data": {"train": str(tmp_path / "table.jsonl"), "eval": None, "text": ["a", "b"], "max_length": 32},
        "model": {"initializer_range": 0.1},
        "optimizer": {"type": "sgd"},
        "train": {"precision": "fp32"},
    }
    start = command.export_start(recipe, tmp_path)
    output = command.stoker("predict", tmp_path / "unstarted", tmp_path / "lines.txt", "--json", "--top-k", 2)
    tops = [sorted(json.loads(line)["top"], key=lambda guess: guess["label"]) for line in output.splitlines()]
    ours = torch.tensor([[guess["probability"] for guess in top] for top in tops], dtype=torch.double).log().diff()

    model = loaded_strictly(transformers.BertForSequenceClassification, start)
    assert model.config.id2label == {0: "no", 1: "yes"}
    model.bert = transformers.BertModel.from_pretrained(UNCASED)
    tokenizer = transformers.AutoTokenizer.from_pretrained(start)
    theirs = model.eval()(**tokenizer(pairs, padding=True, truncation=True, return_tensors="pt")).logits.diff()
    print(f"logits: {(ours - theirs).abs().max():.1e}")
    assert (ours - theirs).abs().max() < 1e-4 < theirs.std() / 100


def test_bert_base_gives_the_same_pretraining_losses(records, tmp_path):
    recipe = {
        "task": "bert_pretraining",
        "init": {"from": f"hf://{UNCASED}"},
        "data": {"type": "bert_records", "train": str(records[0]), "limit": {"train": 6}},
        "model": "bert",
        "optimizer": "sgd",
        "train": {"duration": "1 step", "batch_size": 6},
    }
    command.train(recipe, tmp_path / "run", "--stop-at", "0 steps")
    ours = json.loads(command.stoker("eval", tmp_path / "run", "--split", "train", "--json"))["loss"]
    batch = {name: values[:6] for name, values in bert.read(records[0]).items()}
    with torch.no_grad():
        theirs = bert.loss_as_written(transformers.BertForPreTraining.from_pretrained(UNCASED), batch).item()
    print(f"loss: {ours:.6f} and {theirs:.6f}")
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    "optimizer", [{"type": "sgd", "momentum": 0.9}, {"type": "adamw", "eps": 1e-6}], ids=["sgd", "adamw"]
)
def test_20_steps(records, tmp_path, optimizer):
    optimizer |= {"lr": 0.05 if optimizer["type"] == "sgd" else 1e-3, "weight_decay": 0.01}
    recipe = {
        "task": "bert_pretraining",
        "data": {"type": "bert_records", "train": str(records[0]), "vocab": str(records[1])},
        "loader": {"shuffle": False},
        "model": {"type": "bert", "size": "tiny", "dropout": 0},
        "optimizer": optimizer | {"groups": [{"match": ["*.bias", "*LayerNorm*"], "weight_decay": 0}]},
        "train": {
            "duration": "20 steps",
            "batch_size": 6,
            "micro_batch_size": 4,
            "log_every": "1 step",
            "device": "cpu",
        },
    }
    start = command.export_start(recipe, tmp_path)
    command.train(recipe, tmp_path / "run")

    model = loaded_strictly(transformers.BertForPreTraining, start).train()
    assert model.cls.predictions.decoder.weight is model.bert.embeddings.word_embeddings.weight
    matrices, rest = ([p for p in model.parameters() if (p.dim() == 1) == flat] for flat in (False, True))
    theirs = twin.optimizer(optimizer, [{"params": matrices}, {"params": rest, "weight_decay": 0}])
    data = bert.read(records[0])
    for step, line in enumerate(command.metrics(tmp_path / "run", scope="step")):
        theirs.zero_grad()
        loss = bert.loss_on_slots(model, {name: values.split(6)[step % 10] for name, values in data.items()})
        assert line["loss"] == pytest.approx(loss.item(), abs=1e-4)
        loss.backward()
        theirs.step()
    ours = load_file(tmp_path / "run" / "checkpoints" / "step-20" / "model.safetensors")
    error = distance(ours, dict(model.named_parameters()))
    print(f"weights: {error:.1e}")
    assert error < 1e-4 < distance(load_file(start / "model.safetensors"), ours) / 100

"""Files as pyarrow and transformers write them today."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

from peers import command

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "The", "film", "café", "cafe", "中", "##文", "文", "##s"]
TEXTS = ["The film", "the cafés", "café 中文", "the COVID-19 film", "covid-19s<URL> <url>", "films [MASK] 文"]


def write_table(folder, **options):
    labels = pa.array(["good", "bad"] * 3).dictionary_encode()
    table = pa.table({"id": range(6), "tags": [[1.5]] * 6, "text": pa.array(TEXTS, pa.large_string()), "label": labels})
    pq.write_table(table, folder / "table.parquet", row_group_size=4, **options)
    return folder / "table.parquet"


@pytest.mark.parametrize(
    ("settings", "compression"),
    [
        ({}, "snappy"),
        ({"do_lower_case": False}, "zstd"),
        ({"strip_accents": False}, "gzip"),
        ({"tokenize_chinese_chars": False}, "none"),
    ],
    ids=str,
)
def test_a_sharded_classifier_with_added_tokens_gives_the_same_answers(tmp_path, settings, compression):
    torch.manual_seed(0)
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)}, **settings)
    tokenizer.add_tokens(["covid-19"])
    tokenizer.add_tokens(["<URL>"], special_tokens=True)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    names = {0: "neutral", 1: "GOOD", 2: "BAD"}
    config = transformers.BertConfig(vocab_size=len(tokenizer), initializer_range=0.5, id2label=names, **sizes)
    model = transformers.BertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path / "model", max_shard_size="10KB")
    tokenizer.save_pretrained(tmp_path / "model")
    assert not {"vocab.txt", "model.safetensors"} & {file.name for file in (tmp_path / "model").iterdir()}

    table = write_table(tmp_path, compression=compression)
    recipe = {
        "extends": "bert-finetune",
        "init": {"from": str(tmp_path / "model")},
        "data": {"train": str(table), "eval": None, "text": "text"},
        "train": {"precision": "fp32"},
    }
    export = command.export_start(recipe, tmp_path)
    output = command.stoker("predict", tmp_path / "unstarted", table, "--json", "--top-k", 2)
    answers = [json.loads(line) for line in output.splitlines()]
    assert [(answer["id"], answer["tags"]) for answer in answers] == [(i, [1.5]) for i in range(6)]

    ours = [next(guess["probability"] for guess in answer["top"] if guess["label"] == "good") for answer in answers]
    theirs = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits[:, 1:].softmax(1)[:, 0]
    assert ours == pytest.approx(theirs.tolist(), abs=1e-5)
    assert transformers.AutoTokenizer.from_pretrained(export)(TEXTS)["input_ids"] == tokenizer(TEXTS)["input_ids"]

"""The everyday tasks have the losses and metrics of transformers, sentence-transformers, scikit-learn and seqeval."""

import json
import random

import numpy as np
import pytest
import seqeval.metrics
import torch
import transformers
from everyday import (
    MINILM,
    assert_near,
    colours_in,
    fine_tune,
    predict,
    predict_texts,
    run_onnx,
    sentences,
    write_pictures,
    write_table,
)
from PIL import Image
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sklearn import metrics

from peers import command, twin

TEXTS = sentences(60)


def assert_evaluation(run, **expected):
    ours = json.loads(command.stoker("eval", run, "--json"))
    print({name: (ours[name], float(value)) for name, value in expected.items()})
    assert {name: ours[name] for name in expected} == pytest.approx(
        {name: float(value) for name, value in expected.items()}, abs=1e-5
    )


@torch.no_grad()
def classify(folder, labels):
    """Runs the export in transformers, and checks that ONNX Runtime agrees."""
    model = twin.loaded_strictly(transformers.AutoModelForSequenceClassification, folder / "export").eval()
    inputs = transformers.AutoTokenizer.from_pretrained(folder / "export")(TEXTS, padding=True, return_tensors="pt")
    outputs = model(**inputs, labels=labels)
    assert_near(run_onnx(folder / "onnx", inputs)[0], outputs.logits, "ONNX")
    return outputs


def test_classification(tmp_path):
    labels = [len(colours_in(text)) for text in TEXTS]
    table = write_table(tmp_path / "t.csv", [("text", "label"), *zip(TEXTS, labels, strict=True)])
    run, _ = fine_tune(tmp_path, "text-finetune", table, steps=20)
    outputs = classify(tmp_path, torch.tensor(labels))
    guesses = outputs.logits.argmax(1)
    assert len(guesses.unique()) > 1
    assert_evaluation(
        run,
        loss=outputs.loss,
        accuracy=metrics.accuracy_score(labels, guesses),
        macro_f1=metrics.f1_score(labels, guesses, average="macro"),
        balanced_accuracy=metrics.balanced_accuracy_score(labels, guesses),
    )


def test_multi_label(tmp_path):
    table = write_table(
        tmp_path / "t.csv", [("text", "label"), *((text, "|".join(colours_in(text))) for text in TEXTS)]
    )
    run, _ = fine_tune(tmp_path, "text-multilabel", table, steps=20)
    labels = torch.tensor([[float(colour in text.split()) for colour in ("blue", "green", "red")] for text in TEXTS])
    outputs = classify(tmp_path, labels)
    guesses = outputs.logits >= 0
    assert guesses.any()
    assert_evaluation(
        run,
        loss=outputs.loss,
        accuracy=metrics.accuracy_score(labels, guesses),
        micro_f1=metrics.f1_score(labels, guesses, average="micro"),
        macro_f1=metrics.f1_score(labels, guesses, average="macro"),
        balanced_accuracy=np.mean(
            [metrics.balanced_accuracy_score(y, p) for y, p in zip(labels.T, guesses.T, strict=True)]
        ),
    )


def test_regression_exports_predict_in_the_labels_units(tmp_path):
    labels = torch.tensor([5 + len(text) / 20 for text in TEXTS])
    table = write_table(tmp_path / "t.csv", [("text", "size"), *zip(TEXTS, labels.tolist(), strict=True)])
    run, export = fine_tune(tmp_path, "text-regression", table, steps=10)
    outputs = classify(tmp_path, labels)
    guesses = outputs.logits[:, 0]
    assert_evaluation(
        run,
        loss=outputs.loss / labels.var(correction=0),
        rmse=metrics.root_mean_squared_error(labels, guesses),
        mae=metrics.mean_absolute_error(labels, guesses),
        pearson=np.corrcoef(labels, guesses)[0, 1],
    )
    for source in run, export:
        assert_near(
            torch.tensor([answer["value"] for answer in predict_texts(source, TEXTS, tmp_path)]), guesses, "values"
        )


@torch.no_grad()
@pytest.mark.parametrize("recipe", ["image-multilabel", "image-regression"])
def test_image_tasks(tmp_path, recipe):
    files, is_regression = write_pictures(tmp_path, 12, 56), recipe == "image-regression"
    labels = torch.tensor([[number % 2, number % 3 // 2] for number in range(12)])
    rows = [(file.name, *row) for file, row in zip(files, labels.tolist(), strict=True)]
    table = write_table(tmp_path / "t.csv", [("file", "a", "b"), *rows])
    settings = ["init.from=hf://facebook/dinov2-small", "data={label: [a, b], image_size: 56}", "optimizer.lr=1e-5"]
    run, export = fine_tune(tmp_path, recipe, table, *settings)
    model = twin.loaded_strictly(transformers.AutoModelForImageClassification, export).eval()
    inputs = transformers.AutoImageProcessor.from_pretrained(export)(
        [Image.open(f) for f in files], return_tensors="pt"
    )
    outputs = model(**inputs, labels=labels.float())
    assert_near(run_onnx(tmp_path / "onnx", inputs)[0], outputs.logits, "ONNX")
    answers = [answer["values" if is_regression else "probabilities"] for answer in predict(run, files)]
    ours = torch.tensor([[answer["a"], answer["b"]] for answer in answers])
    assert_near(ours, outputs.logits if is_regression else outputs.logits.sigmoid(), recipe)
    if is_regression:
        assert_evaluation(run, rmse=metrics.root_mean_squared_error(labels, outputs.logits))
    else:
        assert_evaluation(
            run, loss=outputs.loss, micro_f1=metrics.f1_score(labels, outputs.logits >= 0, average="micro")
        )


@torch.no_grad()
@pytest.mark.parametrize("name", [MINILM, "FacebookAI/roberta-base"])
def test_token_classification(tmp_path, name):
    """A fifth of the tags are random, so that there are wrong guesses and entities that start with I-."""
    known = {"Paris": "B-place", "of": "I-place", "Anna": "B-person", "Smith's": "I-person"}
    generator, words = random.Random(0), [text.split() for text in TEXTS]
    tags = [
        [known.get(generator.choice(row) if generator.random() < 0.2 else word, "O") for word in row] for row in words
    ]
    table = tmp_path / "t.conll"
    table.write_text(
        "\n".join("".join(f"{w}\t{t}\n" for w, t in zip(*row, strict=True)) for row in zip(words, tags, strict=True))
    )
    run, export = fine_tune(tmp_path, "token-finetune", table, f"init.from=hf://{name}", "optimizer.lr=1e-4", steps=25)
    model = twin.loaded_strictly(transformers.AutoModelForTokenClassification, export).eval()
    inputs = transformers.AutoTokenizer.from_pretrained(export)(
        words, is_split_into_words=True, padding=True, return_tensors="pt"
    )
    labels = torch.full_like(inputs.input_ids, -100)
    for number, row in enumerate(tags):
        for word, tag in enumerate(row):
            labels[number, inputs.word_to_tokens(number, word).start] = model.config.label2id[tag]
    outputs = model(**inputs, labels=labels)
    guesses = [
        [model.config.id2label[int(n)] for n in row[own >= 0]]
        for row, own in zip(outputs.logits.argmax(2), labels, strict=True)
    ]
    assert 0 < seqeval.metrics.f1_score(tags, guesses) < 1
    scores = {
        score: getattr(seqeval.metrics, f"{score}_score")(tags, guesses)
        for score in ("f1", "precision", "recall", "accuracy")
    }
    assert_evaluation(
        run, loss=outputs.loss, macro_f1=seqeval.metrics.f1_score(tags, guesses, average="macro"), **scores
    )
    assert_near(run_onnx(tmp_path / "onnx", inputs)[0][labels >= 0], outputs.logits[labels >= 0], "ONNX")


@pytest.mark.parametrize("columns", [2, 3])
def test_embeddings_take_the_step_of_sentence_transformers(tmp_path, columns):
    texts = [sentences(16, seed) for seed in range(columns)]
    table = write_table(tmp_path / "t.csv", [("query", "answer", "negative")[:columns], *zip(*texts, strict=True)])
    settings = [
        "train={batch_size: 16, micro_batch_size: 3, clip_norm: null, log_every: 1 step}",
        "optimizer=sgd",
        "optimizer={lr: 0.01, momentum: 0}",
    ]
    run, export = fine_tune(
        tmp_path, "embedding-finetune", table, *settings, "model={dropout: 0, attention_dropout: 0}", steps=1
    )

    model = SentenceTransformer(MINILM, device="cpu").eval()
    before = {name: weight.clone() for name, weight in model[0].auto_model.state_dict().items() if "pooler" not in name}
    loss = MultipleNegativesRankingLoss(model)([model.preprocess(column) for column in texts], None)
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert command.metrics(run, scope="step")[0]["loss"] == pytest.approx(loss.item(), abs=1e-5)
    updates = [
        {name: weights[name] - before[name] for name in before}
        for weights in (load_file(export / "model.safetensors"), model[0].auto_model.state_dict())
    ]
    assert twin.distance(*updates) < 1e-3

    vectors = [model.encode(column) for column in texts]
    similarities = vectors[0] @ np.concatenate(vectors[1:]).T
    assert_evaluation(
        run,
        mrr=metrics.label_ranking_average_precision_score(np.eye(*similarities.shape), similarities),
        recall_at_1=np.mean(similarities.argmax(1) == np.arange(16)),
    )

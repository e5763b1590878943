"""Published encoders and image models give the outputs of transformers, and their exports run in ONNX Runtime."""

import json
import random
import unicodedata

import pytest
import torch
import transformers
from everyday import (
    MINILM,
    TEXTS,
    assert_near,
    export_both,
    fine_tune,
    log_probabilities,
    predict,
    predict_texts,
    run_onnx,
    sentences,
    write_pictures,
    write_table,
)
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from peers import cifar, command, twin

ROBERTA, XLM_ROBERTA = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("name", [ROBERTA, XLM_ROBERTA, "distilbert/distilbert-base-uncased", MINILM])
def test_text_encoders(tmp_path, name):
    rows = [(text, "abc"[number % 3]) for number, text in enumerate(sentences(9))]
    table = write_table(tmp_path / "t.csv", [("text", "label"), *rows])
    run, export = fine_tune(tmp_path, "text-finetune", table, f"init.from=hf://{name}", steps=0)
    model = twin.loaded_strictly(transformers.AutoModelForSequenceClassification, export).eval()
    model.base_model.load_state_dict(transformers.AutoModel.from_pretrained(name).state_dict(), strict=False)
    inputs = transformers.AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    assert (
        transformers.AutoTokenizer.from_pretrained(export)(TEXTS, padding=True).input_ids == inputs.input_ids.tolist()
    )
    logits = model(**inputs).logits
    for source in run, export:
        ours = log_probabilities(predict_texts(source, TEXTS, tmp_path, "--top-k", 3), model.config)
        assert_near(ours, logits.log_softmax(1), name)
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "onnx")(TEXTS, padding=True, return_tensors="pt")
    assert_near(run_onnx(tmp_path / "onnx", inputs)[0], logits, f"{name} in ONNX")


@pytest.mark.parametrize("name", [ROBERTA, XLM_ROBERTA])
def test_token_ids(tmp_path, text_files, name):
    """A regression on a tiny model hashes the ids: other ids give another number."""
    generator = random.Random(0)
    pieces = [
        *"aeZİßς09٣½ .'\u2019é한中か😀\u0301\u3099\u200d\u00a0\u3000\u2581ﬁ\uff21",
        "  ",
        " the",
        "<mask>",
        "</s>",
    ]
    texts = ["a" + "".join(generator.choices(pieces, k=12)) + "a" for _ in range(3000)]
    for file in text_files:
        texts += [" ".join(line.split()[:30]) for line in file.read_text().splitlines()[:3000] if line.strip()]
    config = transformers.AutoConfig.from_pretrained(
        name,
        num_hidden_layers=1,
        hidden_size=12,
        intermediate_size=12,
        initializer_range=1.0,
        id2label={0: "a", 1: "b"},
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(tmp_path / "model")
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.save(str(tmp_path / "model" / "tokenizer.json"))
    ours = log_probabilities(predict_texts(tmp_path / "model", texts, tmp_path, "--top-k", 2), config)
    theirs = torch.cat(
        [model(torch.tensor([tokenizer.encode(unicodedata.normalize("NFC", text)).ids])).logits for text in texts]
    ).log_softmax(1)
    assert theirs.std(0).max() > 0.1
    assert [text for text, gap in zip(texts, (ours - theirs).abs().amax(1), strict=True) if gap > 1e-2] == []


def test_a_published_classifier_predicts_from_the_hub(tmp_path):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    logits = model(**transformers.AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")).logits
    ours = log_probabilities(predict_texts(f"hf://{name}", TEXTS, tmp_path, "--top-k", 2), model.config)
    assert_near(ours, logits.log_softmax(1), name)


@pytest.mark.parametrize("name", [MINILM, MULTILINGUAL])
def test_sentence_transformers(tmp_path, name):
    ours = torch.tensor([answer["embedding"] for answer in predict_texts(f"hf://{name}", TEXTS, tmp_path)])
    assert_near(ours, SentenceTransformer(name, device="cpu").encode(TEXTS, convert_to_tensor=True), name)

    table = write_table(tmp_path / "t.csv", [("query", "answer"), *zip(sentences(8), sentences(8, 1), strict=True)])
    run, export = fine_tune(tmp_path, "embedding-finetune", table, f"init.from=hf://{name}")
    ours = torch.tensor([answer["embedding"] for answer in predict_texts(run, TEXTS, tmp_path)])
    assert_near(
        ours, SentenceTransformer(str(export), device="cpu").encode(TEXTS, convert_to_tensor=True), "its export"
    )
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "onnx")(TEXTS, padding=True, return_tensors="pt")
    assert_near(run_onnx(tmp_path / "onnx", inputs)[-1], ours, f"{name} in ONNX")


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_image_models(tmp_path, name):
    """The pictures have the size that the processor resizes to, so that both sides see the same pixels."""
    files = write_pictures(tmp_path, 6, 224 if "vit" in name else 256)
    for number, file in enumerate(files):
        (tmp_path / "photos" / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / "abc"[number % 3] / file.name).symlink_to(file)
    run, settings = tmp_path / "run", ["model=auto", f"init.from=hf://{name}", f"data.root={tmp_path / 'photos'}"]
    settings += ["data.holdout=0.5", "train.precision=fp32"]
    command.stoker("train", "image-finetune", *settings, "--stop-at", "0 steps", "--out", run)
    export = export_both(tmp_path)
    names = dict(enumerate("abc"))
    model = transformers.AutoModelForImageClassification.from_pretrained(
        name, id2label=names, ignore_mismatched_sizes=True
    )
    head = {
        key.split(".")[1]: x
        for key, x in load_file(export / "model.safetensors").items()
        if key.startswith(("fc.", "classifier."))
    }
    (model.classifier[1] if "resnet" in name else model.classifier).load_state_dict(head)
    pictures = [Image.open(file) for file in files]
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(pictures, return_tensors="pt")
    logits = model(**inputs).logits
    for source in run, export:
        assert_near(log_probabilities(predict(source, files, "--top-k", 3), model.config), logits.log_softmax(1), name)
    assert_near(run_onnx(tmp_path / "onnx", inputs)[0], logits, f"{name} in ONNX")


@pytest.mark.parametrize(
    "model",
    [
        "lenet",
        "convnet",
        {"type": "convnet", "norm": "group"},
        cifar.FAST_CONVNET,
        "resnet8",
        "resnet50",
        {"type": "vit", "layers": 1, "hidden": 16, "heads": 2, "patch_size": 8},
    ],
    ids=str,
)
def test_own_image_models_run_in_onnx_runtime(recipe, tmp_path, model):
    recipe["data"]["transforms"] = {"train": [], "eval": []}
    recipe["train"] |= {"duration": "2 steps", "eval_every": "never"}
    recipe["optimizer"]["lr"] = 1e-3
    command.train(recipe | {"model": model}, tmp_path / "run")
    command.stoker("export", tmp_path / "run", tmp_path / "onnx", "--format", "onnx")
    files = write_pictures(tmp_path, 3, 32)
    pixels = torch.stack([torch.frombuffer(bytearray(Image.open(f).tobytes()), dtype=torch.uint8) for f in files])
    (logits,) = run_onnx(tmp_path / "onnx", {"pixel_values": pixels.view(3, 32, 32, 3).permute(0, 3, 1, 2) / 255})
    names = json.loads((tmp_path / "onnx" / "config.json").read_text())
    names = names.get("id2label") or dict(enumerate(names["classes"]))
    config = transformers.PreTrainedConfig(id2label=names)
    assert_near(
        log_probabilities(predict(tmp_path / "run", files, "--top-k", 10), config), logits.log_softmax(1), model
    )


def test_an_unsupported_architecture_is_named_with_those_that_work(tmp_path):
    table = write_table(tmp_path / "t.csv", [("text", "label"), ("a", "b"), ("c", "d")])
    with pytest.raises(RuntimeError, match=r"(?s)exited with 2.*mpnet.*roberta"):
        fine_tune(tmp_path, "text-finetune", table, "init.from=hf://sentence-transformers/all-mpnet-base-v2")

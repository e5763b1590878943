"""Stoker's translation model is transformers', and its scores are sacreBLEU's."""

import json
import math
import random

import pytest
import sacrebleu
import torch
import transformers
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from peers import command, translation, twin
from peers.twin import distance, loaded_strictly


def small_recipe(corpus):
    splits = {"train": translation.files(corpus, "train"), "eval": translation.files(corpus, "val")}
    return {
        "task": {"type": "translation", "label_smoothing": translation.SMOOTHING},
        "data": {"type": "parallel_text", "vocab_size": 1000, **splits},
        "model": {"type": "transformer", "layers": 2, "hidden": 64, "heads": 4, "dropout": 0},
        "optimizer": {"type": "adamw", "lr": 5e-3},
        "train": {"duration": "500 steps", "batch_size": "1024 tokens", "eval_every": "500 steps", "device": "cpu"},
    }


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("translation")
    command.train(small_recipe(corpus), folder / "run")
    command.stoker("export", folder / "run", folder / "export")
    return folder


def predict(trained, file, *options):
    return command.stoker("predict", trained / "run", file, *options).removesuffix("\n").split("\n")


def distance_from_twin(corpus, optimizer, start, run, relu_threshold):
    """Takes the run's steps in float64."""
    model = loaded_strictly(transformers.AutoModelForSeq2SeqLM, start).train().double()
    for layer in [*model.model.encoder.layers, *model.model.decoder.layers]:
        layer.activation_fn = torch.nn.Threshold(relu_threshold, 0)
    stepper = twin.optimizer(
        optimizer, [weight for name, weight in model.named_parameters() if "positions" not in name]
    )
    pairs, vocabulary = translation.read(corpus, "train"), translation.Vocabulary(start)
    for step, line in enumerate(command.metrics(run, scope="step")):
        batch = vocabulary.pad(pairs[16 * step : 16 * step + 16])
        assert line["perplexity"] == pytest.approx(math.exp(translation.loss(model, batch, 0).item()), rel=1e-4)
        stepper.zero_grad()
        loss = translation.loss(model, batch)
        assert line["loss"] == pytest.approx(loss.item(), rel=1e-5)
        loss.backward()
        stepper.step()
    ours = load_file(run / "checkpoints/step-20/model.safetensors")
    return distance(ours, {name: model.state_dict()[name] for name in ours})


@pytest.mark.parametrize("norm", ["pre", "post"])
@pytest.mark.parametrize(
    "optimizer", [{"type": "sgd", "lr": 0.05, "momentum": 0.9}, {"type": "adamw", "lr": 1e-3, "eps": 1e-6}]
)
def test_twenty_steps(corpus, norm, optimizer, tmp_path):
    recipe = small_recipe(corpus) | {"optimizer": optimizer, "loader": {"shuffle": False}}
    recipe["model"]["norm"] = norm
    recipe["train"] |= {"duration": "20 steps", "batch_size": 16, "log_every": "1 step", "eval_every": "never"}
    start = command.export_start(recipe, tmp_path)
    command.train(recipe, tmp_path / "run")

    # A ReLU's input that is zero within float32's rounding may land on either side, and Adam magnifies the choice.
    errors = [distance_from_twin(corpus, optimizer, start, tmp_path / "run", zero) for zero in (0, -1e-7, 1e-7)]
    print("weights differ by", ", ".join(f"{error:.1e}" for error in errors))
    error = min(errors)
    assert error < 1e-4


def awkward_references(translations):
    """Each shares words with its translation, among all that the 13a tokeniser has a rule for."""
    marks = ["1,5", "3.", ".5", "2-3", "a-b", "&amp;lt;", "&quot;", "<skipped>", "...", ",.", "(x)", "it's", "é.ü"]
    spaces = [" ", " ", " ", "", "\t", "\u00a0", "\u2028", "\x85", "\x1c", "\u200b", "\u3000"]
    generator = random.Random(0)
    for number, line in enumerate(translations):
        words = [word if generator.random() < 0.8 else generator.choice(marks) for word in line.split()]
        yield "ab"[: number % 3] if number % 50 == 0 else "".join(word + generator.choice(spaces) for word in words)


@pytest.mark.parametrize("awkward", [False, True])
def test_scores_are_sacrebleus(corpus, trained, awkward, tmp_path):
    sources, references = zip(*translation.read(corpus, "val"), strict=True)
    translations = predict(trained, corpus / "val.en")
    references = list(awkward_references(translations) if awkward else references)
    translation.write(tmp_path, "val", list(zip(sources, references, strict=True)))
    files = json.dumps(translation.files(tmp_path, "val"))
    ours = json.loads(command.stoker("eval", trained / "run", f"data.eval={files}", "--json"))
    for name, metric in ("bleu", sacrebleu.BLEU()), ("chrf", sacrebleu.CHRF()):
        theirs = metric.corpus_score(translations, [references]).score
        print(f"{name} {theirs:.4f} differs by {abs(ours[name] - theirs):.1e}")
        assert theirs > 1
        assert ours[name] == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize(
    ("tokenize", "words"),
    [("zh", "我们 喜欢 图书， 3.5个 “iPad” 绿茶。 （好） 1-2"), ("char", "わたしは 本を 読みます。 カメラ、 ＯＫ ฉัน")],  # noqa: RUF001
    ids=["zh", "char"],
)
def test_bleu_without_spaces_is_sacrebleus(tmp_path, tokenize, words):
    generator, choices = random.Random(0), list(enumerate(words.split()))
    sentences = [generator.choices(choices, k=generator.randint(3, 7)) for _ in range(300)]
    pairs = [(" ".join(f"w{i}" for i, _ in one), "".join(word for _, word in one)) for one in sentences]
    translation.write(tmp_path, "train", pairs[:250])
    translation.write(tmp_path, "val", pairs[250:])
    command.train(small_recipe(tmp_path), tmp_path / "run", "--stop-at", "40 steps")
    ours = json.loads(command.stoker("eval", tmp_path / "run", "--json"))
    references = [target for _, target in pairs[250:]]
    theirs = sacrebleu.BLEU(tokenize=tokenize).corpus_score(predict(tmp_path, tmp_path / "val.en"), [references]).score
    assert 1 < theirs < 99
    assert (ours["bleu_tokenizer"], ours["bleu"]) == (tokenize, pytest.approx(theirs, abs=1e-6))


@pytest.mark.parametrize("beam", [1, 4])
def test_search_is_transformers_without_a_cache(corpus, trained, beam):
    model = loaded_strictly(transformers.AutoModelForSeq2SeqLM, trained / "export").eval()
    vocabulary = translation.Vocabulary(trained / "export")
    ours = predict(trained, corpus / "val.en", "--beam", beam)
    for (source, _), line in list(zip(translation.read(corpus, "val"), ours, strict=True))[:60]:
        ids = vocabulary.encode(source)
        with torch.no_grad():
            theirs = model.generate(
                ids[None],
                use_cache=False,
                num_beams=beam,
                max_new_tokens=2 * len(ids) + 9,
                min_new_tokens=1,
                suppress_tokens=[vocabulary.pieces.pad_id(), vocabulary.pieces.unk_id()],
                **({"early_stopping": True} if beam > 1 else {}),
            )
        assert line == vocabulary.pieces.decode(theirs[0].tolist())


def test_no_bit_of_a_translation_depends_on_its_batch(corpus, trained, tmp_path):
    sources = [source for source, _ in translation.read(corpus, "val")]
    order = random.Random(0).sample(range(len(sources)), len(sources))
    (tmp_path / "shuffled").write_text("".join(sources[i] + "\n" for i in order))
    usual = predict(trained, corpus / "val.en", "--json")
    assert predict(trained, tmp_path / "shuffled", "--json") == [usual[i] for i in order]


def test_tensorboard_shows_translations(corpus, trained):
    reader = EventAccumulator(str(trained / "run/tensorboard/eval")).Reload()
    assert reader.SummaryMetadata("examples").plugin_data.plugin_name == "text"
    text = reader.Tensors("examples")[-1].tensor_proto.string_val[0].decode()
    assert translation.read(corpus, "val")[0][1] in text
    assert predict(trained, corpus / "val.en")[0] in text

"""Stoker's language models are transformers': the same probabilities, gradients and greedy answers."""

import json

import pytest
import torch
import transformers
from language_models import (
    BARE,
    CHATS,
    FAMILIES,
    GPT2,
    INSTRUCT,
    SMOL,
    WORDS,
    assert_same_answers,
    chat_loss,
    chat_recipe,
    load,
    our_loss,
    phrase,
    save_tiny,
    save_tokenizer,
    worst_update,
)

from peers import command
from peers.twin import loaded_strictly


def assert_same_log_probabilities(source, model, tokenizer, folder, places, settings):
    """Each step scores one word of the story and learns nothing, so its loss is that word's log-probability."""
    save_tokenizer(tokenizer.backend_tokenizer, folder / "bare", BARE, eos_token=tokenizer.eos_token)
    chats = [
        [{"role": "user", "content": phrase(0, place)}, {"role": "assistant", "content": " " + WORDS[place]}]
        for place in places
    ]
    recipe = chat_recipe(source, folder, chats) | settings
    recipe["data"]["vocab"] = str(folder / "bare")
    recipe["optimizer"]["lr"] = 1e-30
    recipe["train"] |= {"duration": "1 epoch", "batch_size": 1}
    command.train(recipe, folder / "run")
    steps = command.metrics(folder / "run", scope="step")
    assert [step["tokens"] for step in steps] == [1] * len(places)

    ids = tokenizer(phrase(0, len(WORDS)), return_tensors="pt")["input_ids"]
    assert ids.numel() == len(WORDS)
    with torch.no_grad():
        losses = torch.nn.functional.cross_entropy(model(ids).logits[0, :-1].double(), ids[0, 1:], reduction="none")
    error = max(abs(step["loss"] - losses[place - 1].item()) for step, place in zip(steps, places, strict=True))
    print(f"log-probabilities: {error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_same_tokens(family, tmp_path):
    model, tokenizer = save_tiny(family, tmp_path / "base")
    assert_same_log_probabilities(tmp_path / "base", model, tokenizer, tmp_path, range(1, len(WORDS), 2), {})
    assert_same_answers(tmp_path / "base", model, tokenizer, [phrase(9, 1), phrase(0, 70), phrase(40, 11)], tmp_path)


@pytest.mark.parametrize("name", [SMOL, GPT2])
def test_published_models_give_the_same_tokens(name, tmp_path):
    """New adapters change nothing, and keep the checkpoint small."""
    model, tokenizer = load(name), transformers.PreTrainedTokenizerFast.from_pretrained(name)
    tokenizer.eos_token = "<|endoftext|>"
    settings = {"lora": {"rank": 1}}
    if name == GPT2:
        settings["model"] = {"type": "auto", "dropout": 0, "embedding_dropout": 0, "attention_dropout": 0}
    assert_same_log_probabilities(f"hf://{name}", model, tokenizer, tmp_path, range(1, len(WORDS), 11), settings)
    assert_same_answers(f"hf://{name}", model, tokenizer, [phrase(0, 20), "Zürich is"], tmp_path, 20)


def test_the_instruction_model_answers_and_stops_alike(tmp_path):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(INSTRUCT)
    prompts = ["What is the capital of France?", "Explain how a sailing boat moves against the wind."]
    assert_same_answers(f"hf://{INSTRUCT}", load(INSTRUCT), tokenizer, prompts, tmp_path, 20)


def assert_same_step(recipe, model, loss, folder):
    """Returns the export after one step of SGD."""
    recipe["train"]["duration"] = "1 step"
    command.train(recipe, folder / "run")
    command.stoker("export", folder / "run", folder / "export")
    exported = loaded_strictly(transformers.AutoModelForCausalLM, folder / "export")

    start = {name: p.detach().clone() for name, p in model.named_parameters()}
    loss.backward()
    torch.optim.SGD(model.parameters(), recipe["optimizer"]["lr"]).step()
    loss_error = abs(command.metrics(folder / "run", scope="step")[0]["loss"] - loss.item())
    error = worst_update(start, exported.state_dict(), dict(model.named_parameters()))
    print(f"loss: {loss_error:.1e}, update: {error:.1e}")
    assert loss_error < 1e-4
    assert error < 1e-4
    return exported


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_takes_the_same_step_and_its_export_gives_our_loss(family, tmp_path):
    model, tokenizer = save_tiny(family, tmp_path / "base")
    recipe = chat_recipe(tmp_path / "base", tmp_path, CHATS[:6])
    recipe["optimizer"]["lr"] = 1
    recipe["train"] |= {"batch_size": 6, "micro_batch_size": 4}
    exported = assert_same_step(recipe, model, chat_loss(model, tokenizer, CHATS[:6]), tmp_path)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path / "export")
    assert our_loss(tmp_path / "run") == pytest.approx(chat_loss(exported, tokenizer, CHATS[:6]).item(), abs=1e-4)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_packed_documents_do_not_see_each_other(family, tmp_path):
    model, tokenizer = save_tiny(family, tmp_path / "base")
    documents = [phrase(0, 70) + "\n" + phrase(5, 9), phrase(30, 2), phrase(60, 41)]
    (tmp_path / "corpus.txt").write_text("\n\n".join(documents))
    recipe = chat_recipe(tmp_path / "base", tmp_path)
    recipe["data"] |= {"type": "text_corpus", "train": str(tmp_path / "corpus.txt")}
    recipe["optimizer"]["lr"] = 1
    recipe["train"]["batch_size"] = 1
    batch = tokenizer([text + tokenizer.eos_token for text in documents], padding=True, return_tensors="pt")
    labels = batch["input_ids"].where(batch["attention_mask"].bool(), -100)
    assert_same_step(recipe, model, model(batch["input_ids"], labels=labels).loss, tmp_path)


@pytest.mark.parametrize(
    ("family", "change", "named"),
    [
        ("llama", {"hidden_act": "gelu"}, "hidden_act"),
        ("llama", {"model_type": "gemma"}, "gemma"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "rope_type.*dynamic"),
        ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("llama", {"rope_scaling": {"type": "yarn", "factor": 2.0, "truncate": False}}, "truncate"),
        ("qwen2-window", {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}, "layer_types"),
        ("gpt2", {"activation_function": "relu"}, "activation_function"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ],
)
def test_unsupported_configs_are_refused_by_name(family, change, named, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refused")  # The error has the path, which must not spell the key.
    save_tiny(family, folder / "base")
    file = folder / "base" / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(RuntimeError, match=f"exited with 2:\n.*{named}"):
        command.train(chat_recipe(folder / "base", folder), folder / "run")

"""LoRA and DPO train as in PEFT and TRL, and adapters move both ways."""

import json

import datasets
import peft
import pytest
import torch
import transformers
import trl
from language_models import (
    CHATS,
    WORDS,
    assert_same_answers,
    chat_loss,
    chat_recipe,
    load,
    our_loss,
    phrase,
    save_tiny,
    worst_update,
    write_rows,
)
from safetensors.torch import load_file

from peers import cifar, command, twin

# With a small eps, Adam turns the rounding error of a gradient that is nearly zero into a large step.
ADAMW = {"type": "adamw", "lr": 2e-3, "eps": 1e-4, "weight_decay": 0.01}
LORA = {"rank": 4, "alpha": 12}
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
ENCODER |= {"initializer_range": 0.2}


def export_adapter(run, folder):
    command.stoker("export", run, folder, "--format", "peft")
    return load_file(folder / "adapter_model.safetensors")


def start_twin(recipe, model, folder):
    """Returns the model with the recipe's initial adapter, and that adapter's tensors."""
    command.train(recipe, folder / "unstarted", "--stop-at", "0 steps")
    start = export_adapter(folder / "unstarted", folder / "start")
    return peft.PeftModel.from_pretrained(model, folder / "start", is_trainable=True), start


def assert_same_training(folder, model, start, losses):
    steps = command.metrics(folder / "run", scope="step")
    loss_error = max(abs(step["loss"] - loss) for step, loss in zip(steps, losses, strict=True))
    ours, theirs = export_adapter(folder / "run", folder / "end"), peft.get_peft_model_state_dict(model)
    assert ours.keys() == theirs.keys()
    error = worst_update(start, ours, theirs)
    print(f"losses: {loss_error:.1e}, update: {error:.1e}")
    assert loss_error < 1e-4
    assert error < 1e-4


@pytest.mark.parametrize(
    ("family", "targets"), [("llama", []), ("gpt2", []), ("qwen2", ["q_proj", "v_proj", "up_proj"])], ids=str
)
def test_20_steps(family, targets, tmp_path):
    model, tokenizer = save_tiny(family, tmp_path / "base")
    recipe = chat_recipe(tmp_path / "base", tmp_path) | {"lora": LORA | {"targets": targets}, "optimizer": ADAMW}
    recipe["train"] |= {"duration": "20 steps", "micro_batch_size": 3}
    model, start = start_twin(recipe, model, tmp_path)
    command.train(recipe, tmp_path / "run")

    optimizer, losses = twin.optimizer(ADAMW, model.train().parameters()), []
    for step in range(20):
        optimizer.zero_grad()
        loss = chat_loss(model, tokenizer, CHATS[4 * step % 20 :][:4])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert_same_training(tmp_path, model, start, losses)


def test_dpo_trains_as_trls_trainer_does(tmp_path):
    """TRL scores the newline after an answer's end token, and Stoker does not, so this template writes none."""
    model, tokenizer = save_tiny("llama", tmp_path / "base")
    tokenizer.chat_template = tokenizer.chat_template.replace("{{ '\\n' }}", "")
    tokenizer.save_pretrained(tmp_path / "base")
    other = [[{"role": "assistant", "content": phrase(5 * i, 3 + i)}] for i in range(20)]
    rows = [{"prompt": a[:-1], "chosen": a[-1:], "rejected": b} for a, b in zip(CHATS, other, strict=True)]
    recipe = chat_recipe(tmp_path / "base", tmp_path) | {"lora": LORA, "optimizer": ADAMW | {"lr": 3e-4}}
    recipe["task"] |= {"type": "preference", "beta": 0.2}
    recipe["data"] |= {"type": "preferences", "train": write_rows(tmp_path / "pairs.jsonl", rows)}
    recipe["train"] |= {"duration": "10 steps", "micro_batch_size": 3}
    model, start = start_twin(recipe, model, tmp_path)
    command.train(recipe, tmp_path / "run")

    settings = {"beta": 0.2, "max_steps": 10, "per_device_train_batch_size": 4, "train_sampling_strategy": "sequential"}
    settings |= {"lr_scheduler_type": "constant", "max_grad_norm": 0, "gradient_checkpointing": False, "bf16": False}
    settings |= {"use_cpu": True, "logging_steps": 1, "save_strategy": "no", "report_to": "none", "disable_tqdm": True}
    trainer = trl.DPOTrainer(
        model,
        args=trl.DPOConfig(str(tmp_path / "trl"), **settings),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=tokenizer,
        optimizers=(twin.optimizer(recipe["optimizer"], model.parameters()), None),
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    logged = trainer.state.log_history[:10]
    assert_same_training(tmp_path, model, start, [line["loss"] for line in logged])
    for ours, theirs in zip(command.metrics(tmp_path / "run", scope="step"), logged, strict=True):
        for our_name, name in ("margin", "margins"), ("chosen_reward", "chosen"):
            assert ours[our_name] == pytest.approx(theirs[f"rewards/{name}"], abs=1e-4)


def assert_exports_give_our_loss(recipe, kind, loss_of, folder, formats=("transformers", "peft"), **head):
    """`loss_of` takes a model, and the folder that has its tokenizer."""
    command.train(recipe | {"lora": LORA, "optimizer": ADAMW | {"lr": 0.01}}, folder / "run")
    ours = our_loss(folder / "run")
    base = kind.from_pretrained(folder / "base", dtype=torch.float32, **head)
    assert abs(loss_of(base, folder / "base").item() - ours) > 0.01
    for name in formats:
        command.stoker("export", folder / "run", folder / name, "--format", name)
        if name == "peft":
            model = peft.PeftModel.from_pretrained(base, folder / name)
            assert model.peft_config["default"].base_model_name_or_path == str(folder / "base")
        else:
            model = twin.loaded_strictly(kind, folder / name)
        error = abs(loss_of(model.eval(), folder / name).item() - ours)
        print(f"{name}: {error:.1e}")
        assert error < 1e-4


def language_loss(model, folder):
    return chat_loss(model, transformers.PreTrainedTokenizerFast.from_pretrained(folder))


@pytest.mark.parametrize("family", ["llama", "llama-biases", "gpt2"])
@pytest.mark.parametrize("storage", ["fp32 file", "bf16 file", "int8"])
def test_a_language_models_exports_give_our_loss(family, storage, tmp_path):
    """PEFT would put an adapter that was trained on int8 weights onto the unrounded ones."""
    model, _ = save_tiny(family, tmp_path / "base")
    recipe = chat_recipe(tmp_path / "base", tmp_path)
    formats = ["transformers", "peft"]
    if storage == "bf16 file":
        model.bfloat16().save_pretrained(tmp_path / "base")
    elif storage == "int8":
        recipe["init"]["storage"] = "int8"
        formats.remove("peft")
    assert_exports_give_our_loss(recipe, transformers.AutoModelForCausalLM, language_loss, tmp_path, formats)


def test_a_bert_classifiers_exports_give_our_loss(tmp_path):
    """The base has no classifier, so the adapter must bring it."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({word.lower() for word in WORDS})]
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(vocabulary), **ENCODER)
    transformers.BertForPreTraining(config).save_pretrained(tmp_path / "base")
    (tmp_path / "base" / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    texts, labels = [phrase(7 * i, 3 + i) for i in range(20)], torch.arange(20) % 3
    rows = ({"text": text, "label": "abc"[label]} for text, label in zip(texts, labels, strict=True))
    recipe = chat_recipe(tmp_path / "base", tmp_path) | {"task": "text_classification"}
    recipe["data"] = {"type": "text_table", "train": write_rows(tmp_path / "table.jsonl", rows)}

    def loss_of(model, folder):
        batch = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
        return model(**batch, labels=labels).loss

    kind = transformers.AutoModelForSequenceClassification
    assert_exports_give_our_loss(recipe, kind, loss_of, tmp_path, num_labels=3)


@pytest.fixture
def vit_loss(data, tmp_path):
    """Saves a ViT without a classifier as the base, and returns the function that gives a classifier's loss."""
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=32, patch_size=8, **ENCODER)
    transformers.ViTModel(config, add_pooling_layer=False).save_pretrained(tmp_path / "base")
    images, labels = cifar.read(data, cifar.TRAIN_FILES)
    return torch.no_grad()(lambda model, _: model(pixel_values=cifar.normalized(images), labels=labels.long()).loss)


def test_a_vit_classifiers_exports_give_our_loss(recipe, vit_loss, tmp_path):
    recipe |= {"model": "auto", "init": {"from": str(tmp_path / "base")}}
    kind = transformers.AutoModelForImageClassification
    assert_exports_give_our_loss(recipe, kind, vit_loss, tmp_path, num_labels=10)


def test_pefts_adapter_for_a_vit_loads(recipe, vit_loss, tmp_path):
    """transformers renames a ViT's modules as it loads them, and PEFT saves those names."""
    base = transformers.AutoModelForImageClassification.from_pretrained(str(tmp_path / "base"), num_labels=10)
    config = peft.LoraConfig(r=4, target_modules=r"vit\..*(_proj|fc\d)", init_lora_weights=False)
    config.modules_to_save = ["classifier"]
    model = peft.get_peft_model(base, config).eval()
    model.save_pretrained(tmp_path / "adapter")
    recipe |= {"model": "auto", "init": {"from": str(tmp_path / "adapter")}}
    command.train(recipe, tmp_path / "run", "--stop-at", "0 steps")
    assert our_loss(tmp_path / "run") == pytest.approx(vit_loss(model, None).item(), abs=1e-4)


def save_adapter(family, folder, **options):
    """Both of its matrices are random."""
    _, tokenizer = save_tiny(family, folder / "base")
    options = {"target_modules": "all-linear", "fan_in_fan_out": family == "gpt2"} | options
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=4, lora_alpha=6, init_lora_weights=False, **options)
    model = peft.get_peft_model(load(str(folder / "base")), config).eval()
    model.save_pretrained(folder / "adapter")
    return model, tokenizer


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("gpt2", {}),
        ("llama", {"use_rslora": True}),
        ("qwen3", {"target_modules": ["k_proj", "down_proj"], "layers_to_transform": [0, 2]}),
    ],
    ids=json.dumps,
)
def test_pefts_adapters_load(family, options, tmp_path):
    model, tokenizer = save_adapter(family, tmp_path, **options)
    command.train(chat_recipe(tmp_path / "adapter", tmp_path), tmp_path / "run", "--stop-at", "0 steps")
    ours = our_loss(tmp_path / "run")
    error = abs(ours - chat_loss(model, tokenizer).item())
    print(f"loss: {error:.1e}")
    assert error < 1e-4 < abs(ours - chat_loss(load(tmp_path / "base"), tokenizer).item()) / 100
    assert_same_answers(tmp_path / "adapter", model, tokenizer, [phrase(0, 9), phrase(30, 20)], tmp_path)


@pytest.mark.parametrize(
    ("key", "value"), [("use_dora", True), ("rank_pattern", {"q_proj": 2}), ("alpha_pattern", {"q_proj": 2})]
)
def test_other_adapters_are_refused_by_name(key, value, tmp_path):
    save_adapter("llama", tmp_path, **{key: value})
    with pytest.raises(RuntimeError, match=f"exited with 2:\n.*adapter_config.json: {key}"):
        command.train(chat_recipe(tmp_path / "adapter", tmp_path), tmp_path / "run")

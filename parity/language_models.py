"""Tiny language models that transformers saves, some conversations, and transformers' loss on them."""

import json

import tokenizers
import torch
import transformers

from peers import command

SMOL, INSTRUCT, GPT2 = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"

# Each of these words, with the space before it, is one token for every model in these tests.
STORY = (
    "The old man took his boat out on the river early in the morning , before the sun had come over the hills . He "
    "knew every turn of the water and every tree on the bank , but on this day he saw a small red house that had not "
    "been there the week before . A girl stood at the door and asked him to carry a letter to the town . He put it in "
    "his coat and went on . When he came back in the evening with the answer , the house was gone , and in its place "
    "there was only long grass and a dog that would not look at him . He told the story for many years , and no one "
    "in the town ever said that it was true ."
)
WORDS = STORY.split()
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
BARE = "{% for m in messages %}{{ m.content }}{% endfor %}"

SHORT = {"rope_theta": 1000.0, "factor": 4.0, "original_max_position_embeddings": 64}
FAMILIES = {
    "llama": ("llama", {"tie_word_embeddings": True}),
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1, "head_dim": 20}),
    "llama-linear": ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 1000.0, "factor": 4.0}}),
    "llama-llama3": (
        "llama",
        {"rope_parameters": SHORT | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}},
    ),
    "llama-yarn": ("llama", {"rope_parameters": SHORT | {"rope_type": "yarn"}}),
    "mistral": ("mistral", {"sliding_window": 19}),
    "qwen2": ("qwen2", {"sliding_window": 19, "max_window_layers": 1}),
    "qwen2-window": ("qwen2", {"sliding_window": 19, "max_window_layers": 1, "use_sliding_window": True}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gpt2": ("gpt2", {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}),
}


def save_tokenizer(backend, folder, template, **special):
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, **special)
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_tiny(family, folder):
    """Returns the model and its tokenizer. The weights are large and all random, so that each of them matters."""
    backend = tokenizers.ByteLevelBPETokenizer()
    special = ["<|im_end|>", "<|im_start|>"]
    backend.train_from_iterator([STORY], min_frequency=1, special_tokens=special, show_progress=False)
    backend = tokenizers.Tokenizer.from_str(backend.to_str())
    tokenizer = save_tokenizer(backend, folder, CHATML, eos_token=special[0], pad_token=special[0])

    kind, options = FAMILIES[family]
    sizes = {"num_hidden_layers": 3, "hidden_size": 64, "num_attention_heads": 4, "max_position_embeddings": 256}
    sizes |= {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": 0, "initializer_range": 0.15}
    sizes |= {} if kind == "gpt2" else {"num_key_value_heads": 2, "intermediate_size": 88}
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **sizes | options))
    for vector in (p for p in model.parameters() if p.dim() == 1):
        vector.data += 0.2 * torch.randn_like(vector)
    model.save_pretrained(folder)
    return load(folder), tokenizer


def load(source):
    return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)


def phrase(start, length):
    return " ".join((WORDS * 2)[start % len(WORDS) :][:length])


def conversation(number):
    """All start with the same system message, which Stoker computes once. Some have two answers."""
    roles = ["user", "assistant"] * (1 + number % 2)
    turns = [
        {"role": role, "content": phrase(13 * number + 7 * i, 2 + (5 * number + 11 * i) % 23)}
        for i, role in enumerate(roles)
    ]
    return [{"role": "system", "content": phrase(0, 12)}, *turns]


CHATS = [conversation(number) for number in range(20)]


def write_rows(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(file)


def chat_recipe(source, folder, chats=CHATS):
    """Unshuffled, so that a twin can take the same batches."""
    file = write_rows(folder / "chats.jsonl", ({"messages": chat} for chat in chats))
    return {
        "task": {"type": "language_modeling", "examples": 0},
        "init": {"from": str(source)},
        "model": "auto",
        "data": {"type": "chat", "train": file, "max_length": 256},
        "loader": {"shuffle": False},
        "optimizer": {"type": "sgd", "lr": 0.1},
        "train": {"duration": "5 steps", "batch_size": 4, "log_every": "1 step", "device": "cpu"},
    }


def chat_loss(model, tokenizer, chats=CHATS):
    """The mean over the tokens that the template marks as the assistant's."""
    batch = tokenizer.apply_chat_template(chats, padding=True, return_assistant_tokens_mask=True, return_tensors="pt")
    labels = batch["input_ids"].where(batch["assistant_masks"].bool(), -100)
    return model(batch["input_ids"], attention_mask=batch["attention_mask"], labels=labels).loss


def our_loss(run):
    return json.loads(command.stoker("eval", run, "--split", "train", "--json"))["loss"]


def our_answers(source, prompts, folder, max_tokens):
    (folder / "prompts.txt").write_text("\n".join(prompts))
    output = command.stoker("predict", source, folder / "prompts.txt", "--json", "--max-tokens", max_tokens)
    return [json.loads(line) for line in output.splitlines()]


def assert_same_answers(source, model, tokenizer, prompts, folder, max_tokens=30):
    """Stoker answers the prompts in one batch, and transformers one by one."""
    is_chat = tokenizer.chat_template is not None
    for prompt, ours in zip(prompts, our_answers(source, prompts, folder, max_tokens), strict=True):
        turn = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False) if is_chat else prompt
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        written = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=max_tokens)
        theirs = tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True)
        assert ours["text"] == (theirs.removeprefix(" ") if is_chat else theirs)
        assert ours["stopped"] == (written[0, -1].item() == tokenizer.eos_token_id)


def worst_update(start, ours, theirs):
    """The largest relative error of any one tensor's change."""
    return max(((ours[name] - p).norm() / (p - start[name]).norm()).item() for name, p in theirs.items())

"""The Vision Transformer, against transformers and timm."""

import json

import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from torchvision.transforms import functional as tv

from peers import cifar, command

GOOGLE = "google/vit-base-patch16-224"
TIMM = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def write_picture(file, size):
    torch.manual_seed(0)
    tv.to_pil_image(tv.resize(torch.rand(3, 12, 12), size)).save(file)
    return file


def start_run(folder, source, picture, *settings):
    """A run that has the pretrained head, since its classes are that head's row numbers."""
    for number in range(1000):
        for part in ("train", "val"):
            (folder / "photos" / part / str(number)).mkdir(parents=True)
            (folder / "photos" / part / str(number) / "a.png").symlink_to(picture)
    data = [f"data.root={folder / 'photos'}", f"data.classes={list(range(1000))}", "train.batch_size=2"]
    stop = ["train.precision=fp32", "--stop-at", "0 steps", "--out", folder / "run"]
    command.stoker("train", "vit-finetune", f"init.from=hf://{source}", *data, *settings, *stop)
    return folder / "run"


def assert_same_logits(run, picture, logits, classes=None):
    """Probabilities fix the logits but for a constant."""
    top = json.loads(command.stoker("predict", run, picture, "--json", "--top-k", 1000))["top"]
    by_label = {guess["label"]: guess["probability"] for guess in top}
    ours = torch.tensor([by_label[name] for name in classes or map(str, range(1000))], dtype=torch.float64).log()
    theirs = logits[0].detach().double().log_softmax(0)
    print(f"{(ours - theirs).abs().max():.1e}")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("size", [(224, 224), (160, 288)])
def test_googles_vit_gives_transformers_logits(tmp_path, size):
    picture = write_picture(tmp_path / "a.png", size)
    transforms = [{"type": "resize", "size": size}, {"type": "normalize", "mean": [0.5] * 3, "std": [0.5] * 3}]
    settings = [] if size == (224, 224) else [f"data.transforms.train={json.dumps(transforms)}"]
    run = start_run(tmp_path, GOOGLE, picture, *settings)

    pixels = transformers.AutoImageProcessor.from_pretrained(GOOGLE)(
        Image.open(picture), do_resize=False, return_tensors="pt"
    )
    model = transformers.ViTForImageClassification.from_pretrained(GOOGLE).eval()
    assert_same_logits(run, picture, model(**pixels, interpolate_pos_encoding=True).logits)


def test_timms_vit_gives_timms_logits_and_transformers_loads_its_export(tmp_path):
    picture = write_picture(tmp_path / "a.png", (248, 300))  # The evaluation crops this size, and does not resize it.
    run = start_run(tmp_path, f"timm/{TIMM}", picture)
    model = timm.create_model(TIMM, pretrained=True).eval()
    preprocess = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))
    assert_same_logits(run, picture, model(preprocess(Image.open(picture))[None]))

    command.stoker("export", run, tmp_path / "export")
    exported, notes = transformers.AutoModelForImageClassification.from_pretrained(
        tmp_path / "export", output_loading_info=True
    )
    assert not any(notes.values())
    pixels = transformers.AutoImageProcessor.from_pretrained(tmp_path / "export")(
        Image.open(picture), return_tensors="pt"
    )
    assert_same_logits(run, picture, exported.eval()(**pixels).logits, list(exported.config.id2label.values()))


@pytest.mark.parametrize("qkv_bias", [True, False])
def test_training_from_scratch_follows_transformers(recipe, data, tmp_path, qkv_bias):
    recipe["model"] = {"type": "vit", "layers": 2, "hidden": 48, "heads": 3, "patch_size": 8, "qkv_bias": qkv_bias}
    start = command.export_start(recipe, tmp_path)
    command.train(recipe, tmp_path / "run")
    command.stoker("export", tmp_path / "run", tmp_path / "end")

    model = transformers.AutoModelForImageClassification.from_pretrained(start).train()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=5e-4)
    images, labels = cifar.read(data, cifar.TRAIN_FILES)
    for step in range(20):
        part = slice(32 * step, 32 * (step + 1))
        optimizer.zero_grad()
        model(cifar.normalized(images[part]), labels=labels[part].long()).loss.backward()
        optimizer.step()
    model.save_pretrained(tmp_path / "theirs")

    def flat(folder):
        return torch.cat([tensor.flatten() for _, tensor in sorted(load_file(folder / "model.safetensors").items())])

    ours, theirs = flat(tmp_path / "end") - flat(start), flat(tmp_path / "theirs") - flat(start)
    print(f"{(ours - theirs).norm() / theirs.norm():.1e}")
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()

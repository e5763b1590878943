"""Decoding against Pillow, and transforms against torchvision."""

import shutil

import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torchvision import transforms
from torchvision.transforms import InterpolationMode, autoaugment
from torchvision.transforms import functional as tv

from peers import command

OPERATIONS = transforms.RandAugment()._augmentation_space(31, (48, 64))


def loaded(file, steps, folder):
    """Eight copies of the picture, as training would get them."""
    for part in ("train/a", "train/b", "val/a"):
        (folder / part).mkdir(parents=True)
        for copy in range(4):
            shutil.copy(file, folder / part / f"{copy}.jpg")
    recipe = {
        "task": "image_classification",
        "data": {"type": "image_folder", "root": str(folder), "transforms": {"train": steps}},
        "model": {"type": "convnet", "widths": [1]},
        "optimizer": "sgd",
        "train": {"duration": "1 step", "batch_size": 1, "eval_every": "never"},
        "hooks": ["keep_samples"],
    }
    command.stoker(*command.train_arguments(recipe, folder / "run"), program=command.TOY_STOKER)
    return load_file(folder / "run" / "samples.safetensors")["images"]


@pytest.fixture
def picture(tmp_path):
    torch.manual_seed(0)
    smooth = torch.nn.functional.interpolate(torch.rand(1, 3, 6, 8), (48, 64), mode="bilinear")[0]
    pixels = (30 + 170 * smooth + 20 * torch.rand(3, 48, 64)).to(torch.uint8)
    tv.to_pil_image(pixels).save(tmp_path / "picture.png")
    return tmp_path / "picture.png", pixels


def test_decoding_is_pillows(picture_files, tmp_path):
    for number, file in enumerate(picture_files):
        image = ImageOps.exif_transpose(Image.open(file))
        if image.mode.startswith("I"):  # Pillow's conversion clips 16 bits rather than scaling them.
            levels = tv.pil_to_tensor(image.convert("I"))
            is_transparent = levels == image.info.get("transparency", -1)
            theirs = torch.where(is_transparent, 128 / 255, levels / 65535).expand(3, -1, -1)
        else:
            grey = Image.new("RGBA", image.size, (128, 128, 128))
            theirs = tv.to_tensor(Image.alpha_composite(grey, image.convert("RGBA")).convert("RGB"))
        difference = 255 * (loaded(file, [], tmp_path / str(number))[0] - theirs).abs().max()
        print(f"{file.name}: {difference:.1f} of 255")
        assert difference <= (0.001 if image.mode.startswith("I") else 1.001)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [[17], [100], [9, 90]], ids=str)
def test_resize_is_torchvisions(picture, tmp_path, size, interpolation):
    ours = loaded(picture[0], [{"type": "resize", "size": size, "interpolation": interpolation}], tmp_path)[0]
    theirs = tv.resize(picture[1] / 255, size, InterpolationMode(interpolation), antialias=True)
    print(f"{(ours - theirs).abs().max():.1e}")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", OPERATIONS)
def test_rand_augments_operations_are_torchvisions(picture, tmp_path, name):
    ours_name = name[:-1].lower() + "_" + name[-1].lower() if name[-1] in "XY" else name.lower()
    step = {"type": "rand_augment", "count": 1, "magnitude": 17, "operations": [ours_name]}
    ours = 255 * loaded(picture[0], [step], tmp_path)
    strengths, is_signed = OPERATIONS[name]
    strength = float(strengths[17]) if strengths.ndim else 0.0
    signs = (1, -1) if is_signed else (1,)
    theirs = [autoaugment._apply_op(picture[1], name, s * strength, InterpolationMode.NEAREST, None) for s in signs]
    # torchvision rounds to bytes as it goes, and a point on the edge between two pixels may take either.
    unlike = torch.stack([((ours - one).abs() > 2).float().mean((1, 2, 3)) for one in theirs])
    assert unlike.min(0).values.max() < 0.002
    assert unlike.min(1).values.max() < 0.002, "each sign should occur"

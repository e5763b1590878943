from pathlib import Path

import pytest
from PIL import Image

from peers import bert, cifar, translation


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the folder of CIFAR-10's binary files; by default, generated ones")
    parser.addoption(
        "--text", type=Path, action="append", default=[], help="a folder of text files to tokenise as well"
    )
    parser.addoption("--multi30k", type=Path, help="the folder of Multi30k's files; by default, generated ones")
    parser.addoption("--pictures", type=Path, help="a folder of image files to decode as well")
    parser.addoption("--records", type=Path, help="60 BERT pre-training records; by default, generated ones")


@pytest.fixture(scope="session")
def text_files(request):
    return [file for folder in request.config.getoption("--text") for file in sorted(folder.iterdir())]


@pytest.fixture(scope="session")
def picture_files(request, tmp_path_factory):
    folder, given = tmp_path_factory.mktemp("pictures"), request.config.getoption("--pictures")
    bands = [Image.effect_mandelbrot((61, 47), (-2, -1, 1, 1), depth) for depth in (10, 30, 90)]
    modes = {"jpg": "RGB L CMYK", "png": "RGB L P RGBA 1", "webp": "RGB RGBA", "bmp": "RGB L P 1"}
    modes["tif"] = "RGB L P RGBA CMYK 1"
    for suffix, names in modes.items():
        for mode in names.split():
            Image.merge("RGBA", [*bands, bands[0].rotate(90)]).convert(mode).save(folder / f"{mode}.{suffix}")
    for suffix in "png", "tif":
        bands[2].convert("I").point(lambda value: 9 * value + 1000).convert("I;16").save(folder / f"16.{suffix}")
    return sorted([*folder.iterdir(), *(given.iterdir() if given else [])])


@pytest.fixture(scope="session")
def records(request, tmp_path_factory):
    """Their file, and a vocabulary that is large enough."""
    generated, vocabulary = bert.write_stand_in(tmp_path_factory.mktemp("records"), 60, padded=True)
    return (request.config.getoption("--records") or generated).resolve(), vocabulary


@pytest.fixture(scope="session")
def corpus(request, tmp_path_factory):
    given = request.config.getoption("--multi30k")
    return given.resolve() if given else translation.write_stand_in(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def data(request, tmp_path_factory):
    given = request.config.getoption("--data")
    return given.resolve() if given else cifar.write_stand_in(tmp_path_factory.mktemp("data"), 400)


@pytest.fixture
def recipe(data):
    """Unshuffled and unaugmented, so that a twin can take the same batches."""
    return {
        "task": {"type": "image_classification"},
        "data": {
            "type": "cifar10",
            "root": str(data),
            "transforms": {"train": [cifar.NORMALIZE]},
        },
        "loader": {"shuffle": False},
        "model": {"type": "lenet"},
        "optimizer": {"type": "sgd", "lr": 0.02, "momentum": 0.9, "weight_decay": 5e-4},
        "train": {"duration": "20 steps", "batch_size": 32, "log_every": "1 step", "device": "cpu"},
    }

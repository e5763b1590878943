from pathlib import Path

import pytest

from peers import cifar


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the folder of CIFAR-10's binary files; by default, generated ones")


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
            "limit": {"eval": 200},
            "transforms": {"train": [cifar.NORMALIZE]},
        },
        "loader": {"shuffle": False},
        "model": {"type": "lenet"},
        "optimizer": {"type": "sgd", "lr": 0.02, "momentum": 0.9, "weight_decay": 5e-4},
        "train": {"duration": "20 steps", "batch_size": 32, "log_every": "1 step", "device": "cpu"},
    }

"""Stoker trains neural networks. This package holds the `stoker` command, and drives it from Python.

run = stoker.train("image-finetune", {"data.root": "photos"}, out="runs/photos")
run = stoker.fit(module, train=(x, y), loss=torch.nn.functional.cross_entropy, epochs=5, batch_size=128)
"""

from typing import TYPE_CHECKING, Any

from stoker._errors import Error, ExportError, InputError
from stoker._paths import PREFIX, package_folder
from stoker._run import Run, train

if TYPE_CHECKING:
    from stoker._fit import fit

__all__ = ["Error", "ExportError", "InputError", "Run", "cmake_prefix_path", "fit", "train"]

#: The value for CMAKE_PREFIX_PATH with which `find_package(Stoker)` finds this Stoker and its LibTorch.
cmake_prefix_path: str = ";".join(str(folder) for folder in (PREFIX, package_folder("torch")) if folder)


def __getattr__(name: str) -> Any:
    """Imports `fit` when it is first used, so that the command starts without waiting for PyTorch."""
    if name != "fit":
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")
    from stoker._fit import fit

    return fit

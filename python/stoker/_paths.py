"""Finds Stoker's files and those of the packages whose libraries it loads."""

from importlib.util import find_spec
from pathlib import Path

#: The folder that holds bin, lib and include.
PREFIX = Path(__file__).resolve().parent


def package_folder(name: str) -> Path | None:
    """Returns the folder of an installed package without importing it, which takes seconds for PyTorch."""
    spec = find_spec(name)
    return Path(spec.origin).resolve().parent if spec and spec.origin else None

"""Stoker trains neural networks from C++. This package holds the `stoker` command, the library and its headers."""

from stoker._paths import PREFIX, package_folder

__all__ = ["cmake_prefix_path"]

#: The value for CMAKE_PREFIX_PATH with which `find_package(Stoker)` finds this Stoker and its LibTorch.
cmake_prefix_path: str = ";".join(str(folder) for folder in (PREFIX, package_folder("torch")) if folder)

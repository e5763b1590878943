"""Replaces the Python process with the `stoker` program."""

import os
import re
import signal
import sys
from pathlib import Path
from typing import NoReturn

from stoker._paths import PREFIX, package_folder


def checked_torch() -> Path:
    """Returns PyTorch's folder. It exits unless the minor version, and so the binary interface, is ours."""
    wanted = (PREFIX / "torch-version.txt").read_text().strip()
    remedy = f"run: pip install torch=={wanted}"
    folder = package_folder("torch")
    if folder is None:
        sys.exit(f"error: Stoker needs PyTorch, which is not installed; {remedy}")
    match = re.search(r"^__version__ = ['\"](.+)['\"]", (folder / "version.py").read_text(), re.MULTILINE)
    found = match[1] if match else "of an unknown version"
    if found.split(".")[:2] != wanted.split(".")[:2]:
        sys.exit(
            f"error: this Stoker was built for PyTorch {wanted}, but {folder} is PyTorch {found}; "
            f"install a Stoker that was built for it, or {remedy}"
        )
    return folder


def library_folders() -> list[Path]:
    """Returns the folders of the libraries that the program cannot find by itself."""
    torch, arrow = checked_torch(), package_folder("pyarrow")
    folders = [] if torch.parent == PREFIX.parent else [torch / "lib"]
    if arrow and arrow.parent != PREFIX.parent:
        folders.append(arrow)
    # NVRTC, which cuDNN and some operators use, opens its library of built-in functions by name alone.
    return folders + sorted({file.parent for file in torch.parent.glob("nvidia/*/lib/libnvrtc-builtins.so.*")})


def main() -> NoReturn:
    # The ranks and a sweep's trials start the program directly, and inherit this variable.
    if folders := library_folders():
        inherited = os.environ.get("LD_LIBRARY_PATH")
        os.environ["LD_LIBRARY_PATH"] = ":".join(map(str, [*folders, inherited] if inherited else folders))
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = PREFIX / "bin" / "stoker"
    if not os.access(program, os.X_OK):  # Python's zipfile does not restore the permissions of a wheel's files.
        program.chmod(0o755)
    os.execv(program, [str(program), *sys.argv[1:]])

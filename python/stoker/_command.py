"""Finds the `stoker` program, and replaces the Python process with it."""

import os
import re
import signal
import sys
from pathlib import Path
from typing import NoReturn

from stoker._errors import Error
from stoker._paths import PREFIX, package_folder


def checked_torch() -> Path:
    """Returns PyTorch's folder. It raises unless the minor version, and so the binary interface, is ours."""
    wanted = (PREFIX / "torch-version.txt").read_text().strip()
    remedy = f"run: pip install torch=={wanted}"
    folder = package_folder("torch")
    if folder is None:
        raise Error(f"Stoker needs PyTorch, which is not installed; {remedy}")
    match = re.search(r"^__version__ = ['\"](.+)['\"]", (folder / "version.py").read_text(), re.MULTILINE)
    found = match[1] if match else "of an unknown version"
    if found.split(".")[:2] != wanted.split(".")[:2]:
        raise Error(
            f"this Stoker was built for PyTorch {wanted}, but {folder} is PyTorch {found}; "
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


def program_and_environment() -> tuple[Path, dict[str, str]]:
    """Returns what starts Stoker. STOKER_PROGRAM names another program, such as one with components of your own."""
    environment = dict(os.environ)
    if other := environment.get("STOKER_PROGRAM"):
        return Path(other), environment
    # The ranks and a sweep's trials start the program directly, and inherit this variable.
    if folders := library_folders():
        inherited = environment.get("LD_LIBRARY_PATH")
        environment["LD_LIBRARY_PATH"] = ":".join(map(str, [*folders, inherited] if inherited else folders))
    program = PREFIX / "bin" / "stoker"
    if not os.access(program, os.X_OK):  # Python's zipfile does not restore the permissions of a wheel's files.
        program.chmod(0o755)
    return program, environment


def main() -> NoReturn:
    try:
        program, environment = program_and_environment()
    except Error as error:
        sys.exit(f"error: {error}")
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [str(program), *sys.argv[1:]], environment)

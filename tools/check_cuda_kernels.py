"""Compiles each CUDA kernel with NVRTC, as Stoker does at a kernel's first launch. It needs no GPU."""

import argparse
import ctypes
import itertools
import re
import sys
from pathlib import Path

FOLDER = Path("stoker/kernels/gpu/cuda")
KERNEL = re.compile(r"^struct (\w+) \{\n(?:(?!^\};).)*?void run\(\)", re.MULTILINE | re.DOTALL)
# The kernels take these in turn, so that every type and both branches of intrinsics.cuh are compiled.
INSTANCES = [("BFloat16", 8, 90), ("Half", 8, 75), ("float", 4, 120), ("double", 1, 80), ("BFloat16", 1, 75)]


def strings(texts: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def complaints(nvrtc: ctypes.CDLL, options: list[str]) -> str:
    """Returns NVRTC's errors and warnings."""
    headers = {str(path): path.read_text() for path in [*FOLDER.iterdir(), Path("stoker/kernels/row_mask.h")]}
    headers |= dict.fromkeys(["cmath", "cstdint"], f'#include "{FOLDER}/standard.cuh"')
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    source, texts, names = f'#include "{FOLDER}/main.cuh"', strings(list(headers.values())), strings(list(headers))
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"stoker", len(headers), texts, names)
    status = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    return log.value.decode() or (f"NVRTC's status is {status}." if status else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libnvrtc.so")
    nvrtc = ctypes.CDLL(parser.parse_args().library)
    kernels = [name for path in sorted(FOLDER.glob("*.h")) for name in KERNEL.findall(path.read_text())]
    print(f"NVRTC: compiling {len(kernels)} kernels", flush=True)
    for kernel, (kind, pack, architecture) in zip(kernels, itertools.cycle(INSTANCES)):
        options = ["--std=c++20", "--device-as-default-execution-space", f"--gpu-architecture=sm_{architecture}"]
        if log := complaints(
            nvrtc, [*options, f"-DKERNEL={kernel}", "-DENTRY=entry", f"-DTYPE={kind}", f"-DPACK={pack}"]
        ):
            sys.exit(f"{kernel} in {kind} does not compile cleanly:\n{log}")


if __name__ == "__main__":
    main()

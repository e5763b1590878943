"""Checks Stoker on a GPU: its results against the CPU's, its resume after a kill, and its speed against PyTorch's.

The package needs only the standard library and PyTorch, and generates all its data. Only `gpu_check.peer` imports
PyTorch, in processes of its own, so a crash or a hang on the GPU cannot take the table with it.

To cover a new task or optimizer, add it to `subjects.py`. To add a speed row, add it to `workloads.py` and `peer.py`.
"""

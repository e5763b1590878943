"""What the parity checks and the benchmarks share: the command, the data, and Stoker's PyTorch twins."""

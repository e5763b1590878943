"""Times Stoker against PyTorch. Run it as `./dev bench`."""

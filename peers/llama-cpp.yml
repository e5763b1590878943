# `./dev parity` and `./dev bench` run Stoker's GGUF exports with this llama.cpp.
name: stoker-llama-cpp
channels:
  - conda-forge
dependencies:
  - llama.cpp=9222=cpu*

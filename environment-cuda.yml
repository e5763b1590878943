# environment.yml for machines with an NVIDIA GPU. It needs a driver for CUDA 13.
name: stoker-cuda
channels:
  - conda-forge
dependencies:
  # Libraries
  - libtorch=2.10.0=cuda130_mkl*
  - onednn=3.13.*=omp*
  - libhwy=1.4.*
  - yaml-cpp=0.8.*
  - nlohmann_json=3.12.*
  - cli11=2.7.*
  - spdlog=1.17.*
  - fmt=12.1.*
  - libarchive=3.8.*
  - libcurl=8.*
  - libjpeg-turbo=3.*
  - libpng=1.6.*
  - libwebp-base=1.*
  - libtiff=4.7.*
  - libparquet
  - openssl=3.*
  - libcrc32c=1.1.*
  - icu=78.*
  - libsentencepiece=0.2.*
  - libprotobuf=6.33.*
  - libonnx=1.22.*
  - zlib=1.3.*
  - openmpi=5.0.*
  - nccl=2.29.3.* # The version that this LibTorch was built with; see cmake/cuda_headers.cmake.
  # Stoker has no CUDA kernel of its own, so it needs only the headers that LibTorch's include.
  - cuda-cudart-dev=13.*
  - cuda-crt=13.*
  - libcublas-dev=13.*
  - libcusolver-dev=12.*
  - libcusparse-dev=12.*
  # Build
  - clangxx=22.1.0
  - llvm-openmp=23.1.*
  - cmake=4.4.*
  - ninja=1.13.*
  - ccache=4.*
  - mold=2.40.*
  # Tests and lint
  - gtest=1.18.*
  - cpp-httplib=0.43.*
  - clang-tools=22.1.0
  - shellcheck=0.11.*
  - python=3.11.*
  - ruff=0.16.*
  - mypy=2.3.*

# The conda package, for rattler-build. `./dev package` builds it.
package:
  name: stoker
  version: 0.2.0

source:
  path: ..

build:
  script:
    - cmake --preset release -D CMAKE_CXX_COMPILER=clang++ -D CMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"
      -D CMAKE_PREFIX_PATH="$PREFIX" -D CMAKE_INSTALL_LIBDIR=lib
    - cmake --build build-release --parallel "$CPU_COUNT"
    - cmake --install build-release --prefix "$PREFIX" --strip

requirements:
  build:
    - clangxx ==22.1.0  # The compiler that the speed is measured with.
    - llvm-openmp 23.1.*
    - sysroot_linux-64 2.28.*
    - cmake 4.*
    - ninja
  # As in environment.yml.
  host:
    - libtorch ==2.14.1 cpu_mkl*
    - onednn 3.13.* omp*
    - libhwy 1.4.*
    - openmpi 5.0.*
    - yaml-cpp 0.8.*
    - nlohmann_json 3.12.*
    - cli11 2.7.*
    - spdlog 1.17.*
    - fmt 12.1.*
    - libarchive 3.8.*
    - libcurl 8.*
    - libjpeg-turbo 3.*
    - libpng 1.6.*
    - libwebp-base 1.*
    - libtiff 4.7.*
    - libparquet 25.*
    - openssl 3.*
    - libcrc32c 1.1.*
    - icu 78.*
    - libsentencepiece 0.2.*
    - libprotobuf 7.35.*
    - libonnx 1.22.*
    - zlib 1.3.*
    - llvm-openmp 23.1.*
  # The others follow from the host's.
  run:
    - __glibc >=2.28
    - libstdcxx
    - llvm-openmp
    - libtorch 2.14.* cpu_mkl*
    - onednn 3.13.* omp*
    - libsentencepiece 0.2.*
    - nlohmann_json 3.12.*

tests:
  - script:
      - stoker --version
      - stoker list recipe quickstart
      - test -f "$PREFIX/include/stoker/stoker.h"

about:
  summary: Trains neural networks from C++
  license: MIT
  license_file: LICENSE

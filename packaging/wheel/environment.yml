# What `./dev wheel` builds with. PyTorch comes from pip instead; see requirements.txt.
name: stoker-wheel
channels:
  - conda-forge
dependencies:
  # The wheel bundles these libraries, in the versions of environment.yml.
  - onednn=3.13.*=omp*
  - libhwy=1.4.*
  - yaml-cpp=0.8.*
  - nlohmann_json=3.12.*
  - cli11=2.7.*
  - spdlog=1.17.*
  - fmt=12.1.*
  - libarchive=3.8.*=lgpl* # The other build links LZO, which is under the GPL.
  - libcurl=8.*
  - libjpeg-turbo=3.*
  - libpng=1.6.*
  - libwebp-base=1.*
  - libtiff=4.7.*
  - openssl=3.*
  - libcrc32c=1.1.*
  - icu=78.*
  - libsentencepiece=0.2.*
  - libprotobuf=7.35.*
  - libonnx=1.22.*
  - zlib=1.3.*
  # The wheel takes these from the packages that pyproject.toml names.
  - libparquet=25.0.*
  - openmpi=5.0.*
  # PyTorch's wheels use GCC's OpenMP runtime. A newer GCC would need a newer C++ runtime than Ubuntu 22.04 has.
  - gxx_impl_linux-64=12.*
  - sysroot_linux-64=2.28.*
  - binutils=2.*
  - cmake=4.4.*
  - ninja=1.13.*
  - ccache=4.*
  - python=3.11.*
  - pip
  - scikit-build-core=1.1.*
  - auditwheel=6.6.*
  - patchelf=0.19.*
  - wheel=0.48.*

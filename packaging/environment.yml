# What `./dev package` needs.
name: stoker-packaging
channels:
  - conda-forge
dependencies:
  - rattler-build=0.63.*

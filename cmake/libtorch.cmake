# stoker_find_libtorch()
#
# Finds LibTorch where find_package(Torch) would, and defines the target Stoker::libtorch. It sets LibTorch_VERSION,
# LibTorch_PREFIX and LibTorch_HAS_NCCL, or leaves LibTorch_VERSION empty if there is no LibTorch.
#
# LibTorch's own CMake files are not run. For a CUDA build they demand a CUDA toolkit, and they link the CUDA libraries
# directly, so that the result would not load with a CPU build of the same version.
function(stoker_find_libtorch)
  set(LibTorch_VERSION "" PARENT_SCOPE)
  find_path(Torch_DIR TorchConfig.cmake HINTS ${Torch_ROOT} ENV Torch_ROOT ENV Torch_DIR
            PATH_SUFFIXES Torch share/cmake/Torch DOC "The folder that holds TorchConfig.cmake")
  if(NOT EXISTS ${Torch_DIR}/TorchConfigVersion.cmake)
    return()
  endif()
  include(${Torch_DIR}/TorchConfigVersion.cmake)
  get_filename_component(prefix ${Torch_DIR}/../../.. ABSOLUTE)
  file(READ ${Torch_DIR}/../Caffe2/Caffe2Targets.cmake targets)
  string(REGEX MATCH USE_C10D_NCCL nccl "${targets}")
  set(LibTorch_VERSION ${PACKAGE_VERSION} PARENT_SCOPE)
  set(LibTorch_PREFIX ${prefix} PARENT_SCOPE)
  set(LibTorch_HAS_NCCL ${nccl} PARENT_SCOPE)
  # A PyTorch from pip has its own copy of GCC's OpenMP runtime, which a later find_package(OpenMP) should take.
  if(EXISTS ${prefix}/lib/libgomp.so.1)
    set(OpenMP_gomp_LIBRARY ${prefix}/lib/libgomp.so.1 CACHE FILEPATH "GCC's OpenMP runtime")
  endif()
  if(TARGET Stoker::libtorch)
    return()
  endif()

  add_library(Stoker::libtorch INTERFACE IMPORTED)
  target_include_directories(Stoker::libtorch INTERFACE ${prefix}/include ${prefix}/include/torch/csrc/api/include)
  target_compile_definitions(Stoker::libtorch INTERFACE USE_C10D_GLOO USE_DISTRIBUTED USE_RPC USE_TENSORPIPE)
  target_link_libraries(Stoker::libtorch INTERFACE ${prefix}/lib/libtorch_cpu.so ${prefix}/lib/libc10.so)
  # Some of LibTorch's headers include protobuf's, of which conda-forge's build has no copy.
  if(targets MATCHES protobuf::libprotobuf AND TARGET protobuf::libprotobuf)
    target_link_libraries(Stoker::libtorch INTERFACE protobuf::libprotobuf)
  endif()
  # No symbol of libtorch.so is used, so a linker may drop it. But in a CUDA build it is what loads the CUDA kernels.
  target_link_options(Stoker::libtorch INTERFACE LINKER:--push-state,--no-as-needed,${prefix}/lib/libtorch.so,--pop-state)
  # The linker would check LibTorch against the system's CUDA libraries, which are not the ones that it loads.
  target_link_options(Stoker::libtorch INTERFACE LINKER:--allow-shlib-undefined)
endfunction()

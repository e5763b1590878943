# stoker_find_cuda_headers(RESULT PREFIX...)
#
# Sets RESULT to the folders with the CUDA and NCCL headers that LibTorch's ProcessGroupNCCL.hpp includes, or warns and
# leaves it empty if one is missing. Stoker has no CUDA kernel of its own, so it needs no other part of the toolkit.
#
# The PREFIX folders are searched first. LibTorch's classes contain NCCL's structs, whose sizes change between versions,
# so nccl.h must be the one that LibTorch was built with.
function(stoker_find_cuda_headers result)
  set(${result} "" PARENT_SCOPE)
  set(suffixes include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  set(folders "")
  foreach(header IN ITEMS nccl.h cuda_runtime_api.h crt/host_defines.h nv/target cublas_v2.h cusparse.h cusolverDn.h)
    unset(folder)
    find_path(folder ${header} PATHS ${ARGN} PATH_SUFFIXES ${suffixes} NO_DEFAULT_PATH NO_CACHE)
    find_path(folder ${header} PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES ${suffixes} NO_CACHE)
    if(NOT folder)
      message(WARNING "The header ${header} is missing, so this build cannot train on several GPUs. See docs/install.md.")
      return()
    endif()
    list(APPEND folders ${folder})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

# LibTorch's CMake files add folders below MKL_ROOT to the library search path even when that variable is empty, which
# would put /lib and /lib/intel64 into the RUNPATH of everything that links it.
if(TARGET caffe2::mkl AND NOT MKL_ROOT)
  set_property(TARGET caffe2::mkl PROPERTY INTERFACE_LINK_DIRECTORIES)
endif()

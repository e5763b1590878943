cmake_minimum_required(VERSION 3.25)
project(Stoker VERSION 0.2.0 DESCRIPTION "Trains neural networks from C++" LANGUAGES CXX)

option(STOKER_BUILD_TESTS "Build the tests" OFF)
option(STOKER_BUILD_FUZZER "With the tests, build a libFuzzer program; needs Clang and the address sanitizer" OFF)
option(STOKER_WHEEL "Build for a Python wheel, which must not refer to this machine; ./dev wheel sets this" OFF)
set(STOKER_LINT_CUDA_PREFIX "" CACHE PATH "With a CPU LibTorch, the CUDA headers to compile the NCCL plug-in with")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/compiler.cmake)
include(cmake/embed.cmake)
include(cmake/unity.cmake)

add_subdirectory(stoker)
include(cmake/install.cmake)

if(STOKER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

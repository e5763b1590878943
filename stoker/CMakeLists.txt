# The layers that need no LibTorch.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS base/*.cpp config/*.cpp formats/*.cpp text/*.cpp report/*.cpp)
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/recipes/*.yaml ${PROJECT_SOURCE_DIR}/sweeps/*.yaml
     *.py report/page/* kernels/gpu/cuda/* kernels/row_mask.h)
stoker_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp ${embedded})
list(FILTER core_sources EXCLUDE REGEX "parquet_module.cpp$")
stoker_unity(core_units SOURCES ${core_sources})
add_library(stoker_core OBJECT ${core_units} formats/events.proto formats/example.proto
                               ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
protobuf_generate(TARGET stoker_core IMPORT_DIRS formats)
stoker_precompile(stoker_core <stoker/precompiled_core.h>)
target_compile_definitions(stoker_core PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_include_directories(stoker_core PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(stoker_core SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(
  stoker_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE Crc32c::crc32c CURL::libcurl ICU::i18n ICU::uc LibArchive::LibArchive libjpeg-turbo::turbojpeg ONNX::onnx_proto
          OpenSSL::Crypto PNG::PNG protobuf::libprotobuf sentencepiece sentencepiece_train spdlog::spdlog TIFF::TIFF WebP::webp
          yaml-cpp::yaml-cpp ZLIB::ZLIB ${CMAKE_DL_LIBS})

# The inner loops, each compiled for AVX-512, AVX2 and the baseline. They keep vectors in arrays, which rules out
# the scalable instruction sets.
file(GLOB simd_sources CONFIGURE_DEPENDS kernels/cpu/simd/*.cpp)
add_library(stoker_simd OBJECT ${simd_sources})
target_include_directories(stoker_simd PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_simd PUBLIC hwy::hwy)
target_compile_definitions(
  stoker_simd PUBLIC "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128)")

# Shared, so that a program which links it needs to find only the libraries that its headers use.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${core_sources} ${simd_sources} ${CMAKE_CURRENT_SOURCE_DIR}/cli/main.cpp)
list(FILTER sources EXCLUDE REGEX "/(mpi|nccl|parquet)_module.cpp$")
stoker_unity(units SOURCES ${sources} SPLIT data/images data/text kernels/cpu kernels/gpu models/exported)
add_library(stoker SHARED ${units})
add_library(Stoker::stoker ALIAS stoker)
set(header_libraries fmt::fmt nlohmann_json::nlohmann_json)
if(STOKER_WHEEL)
  # A wheel has no symbolic links and no path of this machine, and it has its own copies of these libraries' headers.
  target_compile_definitions(stoker PRIVATE STOKER_MPIRUN="")
  list(TRANSFORM header_libraries REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
else()
  target_compile_definitions(stoker PRIVATE STOKER_MPIRUN="${MPIEXEC_EXECUTABLE}")
  set_target_properties(stoker PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
target_compile_features(stoker PUBLIC cxx_std_20)
target_include_directories(stoker PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
stoker_precompile(stoker <stoker/precompiled.h>)
target_link_options(stoker PRIVATE LINKER:-Bsymbolic-functions)
# Some PyTorch wheels export broken copies of libstdc++'s functions. The dynamic loader takes a symbol from the first
# library that has it, so libstdc++ goes before all others, in whatever order a program lists its libraries.
target_link_options(stoker PUBLIC LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state)
# LibTorch comes last, because pip's has copies of fmt's and oneDNN's headers that must not be found first.
target_link_libraries(
  stoker
  PRIVATE stoker_core stoker_simd CLI11::CLI11 DNNL::dnnl ${CMAKE_DL_LIBS}
  PUBLIC ${header_libraries} OpenMP::OpenMP_CXX Stoker::libtorch)

# Loaded only by ranks that mpirun or srun started; see comm/mpi.h.
add_library(stoker_mpi MODULE comm/mpi_module.cpp)
target_include_directories(stoker_mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_mpi PRIVATE fmt::fmt MPI::MPI_CXX ${CMAKE_DL_LIBS})

# Loaded only to read a Parquet file; see formats/tables/parquet.h.
add_library(stoker_parquet MODULE formats/tables/parquet_module.cpp)
target_include_directories(stoker_parquet PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_parquet PRIVATE nlohmann_json::nlohmann_json Parquet::parquet_shared)
set(plugins stoker_mpi stoker_parquet)

# Loaded only by ranks that train on GPUs; see comm/nccl.h. It is the only file that links LibTorch's CUDA libraries.
if(STOKER_CUDA_INCLUDE_DIRS)
  if(LibTorch_HAS_NCCL)
    add_library(stoker_nccl MODULE comm/nccl_module.cpp)
    target_link_libraries(stoker_nccl PRIVATE ${LibTorch_PREFIX}/lib/libtorch_cuda.so ${LibTorch_PREFIX}/lib/libc10_cuda.so)
    list(APPEND plugins stoker_nccl)
  else()
    # A CPU LibTorch has the headers but not the libraries, which is enough for the warnings and clang-tidy.
    add_library(stoker_nccl OBJECT EXCLUDE_FROM_ALL comm/nccl_module.cpp)
    target_compile_definitions(stoker_nccl PRIVATE C10_CUDA_NO_CMAKE_CONFIGURE_FILE)
  endif()
  target_compile_definitions(stoker_nccl PRIVATE USE_C10D_NCCL)
  target_include_directories(stoker_nccl PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(stoker_nccl SYSTEM PRIVATE ${STOKER_CUDA_INCLUDE_DIRS})
  target_link_libraries(stoker_nccl PRIVATE fmt::fmt nlohmann_json::nlohmann_json Stoker::libtorch)
endif()
add_dependencies(stoker ${plugins})
set(STOKER_PLUGINS ${plugins} PARENT_SCOPE)

add_executable(stoker_command cli/main.cpp)
set_target_properties(stoker_command PROPERTIES OUTPUT_NAME stoker)
target_link_libraries(stoker_command PRIVATE stoker)

find_package(GTest CONFIG REQUIRED)
find_package(httplib CONFIG REQUIRED)
include(GoogleTest)

file(GLOB simulator_sources CONFIGURE_DEPENDS support/simulated_gpu/*.cpp)
stoker_unity(simulator_unit SOURCES ${simulator_sources} SPLIT support/simulated_gpu)
set_source_files_properties(${simulator_unit} PROPERTIES COMPILE_OPTIONS -O1)
add_library(stoker_toys STATIC support/toys.cpp ${simulator_unit})
target_link_libraries(stoker_toys PUBLIC stoker)
add_executable(toy_stoker support/toy_command.cpp support/stock_resnet.cpp)
target_link_libraries(toy_stoker PRIVATE stoker_toys)

add_library(fake_nvml MODULE support/fake_nvml.cpp)
set_target_properties(fake_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "(support/(toy|stock|fake|checkout|simulated_gpu/)[a-z_]*|fuzz/fuzzer).cpp$")
stoker_unity(test_units SOURCES ${test_sources})
add_executable(stoker_tests ${test_units} support/checkout.cpp)
# The tests spend their time in the library, and compile much faster without optimisation.
target_compile_options(stoker_tests PRIVATE -O0)
stoker_precompile(stoker_tests <stoker/precompiled.h> <gmock/gmock.h>)
target_link_libraries(stoker_tests PRIVATE stoker_toys hwy::hwy GTest::gmock_main httplib::httplib LibArchive::LibArchive
                                           libjpeg-turbo::turbojpeg Parquet::parquet_shared PNG::PNG TIFF::TIFF WebP::webp)
target_compile_definitions(stoker_tests PRIVATE STOKER_MPIRUN="${MPIEXEC_EXECUTABLE}"
                                                $<TARGET_PROPERTY:stoker_simd,INTERFACE_COMPILE_DEFINITIONS>)
# Only this file has the checkout's path, so that ccache can serve the others to any checkout.
set_source_files_properties(support/checkout.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_DEFINITIONS STOKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(stoker_tests stoker_command toy_stoker fake_nvml)

# Tests run side by side, so idle threads should sleep rather than spin. And UCX, which Open MPI links and no test
# uses, would take a quarter of a second in every rank to hook into mmap.
gtest_discover_tests(stoker_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive ENVIRONMENT_MODIFICATION UCX_MEM_EVENTS=set:no TIMEOUT 300)

# The kernel tests switch Highway's instruction set themselves; oneDNN's is fixed when a process starts.
add_test(NAME Kernels.WithOneDnnHeldToAvx2 COMMAND stoker_tests --gtest_filter=Kernels.Conv*:Kernels.Linear*)
set_tests_properties(Kernels.WithOneDnnHeldToAvx2 PROPERTIES ENVIRONMENT "OMP_WAIT_POLICY=passive;ONEDNN_MAX_CPU_ISA=AVX2")

add_test(NAME Examples.RunAgainstTheInstalledPackage
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/examples.sh ${PROJECT_BINARY_DIR} ${MPIEXEC_EXECUTABLE}
                 -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
                 -DCMAKE_LINKER_TYPE=${CMAKE_LINKER_TYPE} -DCMAKE_CXX_SCAN_FOR_MODULES=OFF)
set_tests_properties(Examples.RunAgainstTheInstalledPackage
                     PROPERTIES ENVIRONMENT "OMP_WAIT_POLICY=passive;UCX_MEM_EVENTS=no" TIMEOUT 900)

# What the tests do not link is compiled here too, for the warnings and clang-tidy.
file(GLOB_RECURSE example_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.cpp)
add_library(stoker_linted OBJECT EXCLUDE_FROM_ALL ${example_sources} fuzz/fuzzer.cpp)
stoker_precompile(stoker_linted <torch/torch.h> <nlohmann/json.hpp>)
target_compile_options(stoker_linted PRIVATE -O0)
target_link_libraries(stoker_linted PRIVATE stoker)

if(STOKER_BUILD_FUZZER)
  # The parsers and the inner loops need speed even here. The rest compiles much sooner without it.
  target_compile_options(stoker_core PRIVATE -O1 -fsanitize=fuzzer-no-link)
  target_compile_options(stoker_simd PRIVATE -O1)
  add_executable(stoker_fuzzer fuzz/fuzzer.cpp fuzz/targets.cpp ../stoker/data/text/conversations.cpp)
  target_compile_options(stoker_fuzzer PRIVATE -fsanitize=fuzzer-no-link)
  target_link_options(stoker_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(stoker_fuzzer PRIVATE stoker_core)
  # Plug-ins are looked for next to the code that loads them, which here is part of the program.
  set_target_properties(stoker_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(stoker_fuzzer stoker_parquet)
endif()

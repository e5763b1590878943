find_package(GTest CONFIG REQUIRED)
find_package(httplib CONFIG REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(stoker_tests ${test_sources})
target_precompile_headers(stoker_tests PRIVATE ../stoker/precompiled.h <gmock/gmock.h> <torch/torch.h>)
target_link_libraries(stoker_tests PRIVATE stoker stoker_simd GTest::gmock_main httplib::httplib LibArchive::LibArchive)
target_compile_definitions(stoker_tests PRIVATE STOKER_COMMAND="$<TARGET_FILE_NAME:stoker_command>")
add_dependencies(stoker_tests stoker_command)

# Tests run side by side, so idle threads should sleep rather than spin.
set(test_environment OMP_WAIT_POLICY=passive)
gtest_discover_tests(stoker_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES ENVIRONMENT ${test_environment} TIMEOUT 300)

# The kernel tests switch Highway's instruction set themselves; oneDNN's is fixed when a process starts.
add_test(NAME Kernels.WithOneDnnHeldToAvx2 COMMAND stoker_tests --gtest_filter=Kernels.Conv*:Kernels.Linear*)
set_tests_properties(Kernels.WithOneDnnHeldToAvx2 PROPERTIES ENVIRONMENT "${test_environment};ONEDNN_MAX_CPU_ISA=AVX2")

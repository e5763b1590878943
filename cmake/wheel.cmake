# What a wheel holds besides a plain installation. packaging/wheel/build.py has the later steps.

if(NOT stoker_nccl IN_LIST STOKER_PLUGINS)
  message(FATAL_ERROR "A wheel serves GPUs too, so it needs a CUDA build of PyTorch, and the CUDA and NCCL headers.")
endif()

# A program that uses the wheel has no other copy of the libraries that Stoker's headers include.
find_path(STOKER_FMT_HEADERS fmt/format.h HINTS ${fmt_DIR}/../../../include NO_DEFAULT_PATH REQUIRED)
find_path(STOKER_JSON_HEADERS nlohmann/json.hpp HINTS ${nlohmann_json_DIR}/../../../include NO_DEFAULT_PATH REQUIRED)
install(DIRECTORY ${STOKER_FMT_HEADERS}/fmt ${STOKER_JSON_HEADERS}/nlohmann DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
target_compile_definitions(stoker INTERFACE $<INSTALL_INTERFACE:FMT_HEADER_ONLY>)

# The Python package compares this with the PyTorch that is installed.
file(CONFIGURE OUTPUT torch-version.txt CONTENT "${LibTorch_VERSION}\n")
install(FILES ${PROJECT_BINARY_DIR}/torch-version.txt DESTINATION .)

# A standalone project that you can copy. It uses an installed Stoker, or builds Stoker from the repository given with
# -D STOKER_GIT_URL=...
cmake_minimum_required(VERSION 3.25)
project(StokerExamples LANGUAGES CXX)

if(STOKER_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Stoker GIT_REPOSITORY ${STOKER_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(Stoker)
else()
  find_package(Stoker REQUIRED)
endif()

foreach(name regression own_dataset own_loop predict)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE Stoker::stoker)
endforeach()

add_executable(own_components own_components/main.cpp)
target_link_libraries(own_components PRIVATE Stoker::stoker)

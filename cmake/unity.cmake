# stoker_unity(RESULT SOURCES file... [SPLIT folder...])
#
# Sets RESULT to generated sources that each include all SOURCES of one top-level folder. A SPLIT folder gets a source of its
# own. Most of a file's compile time goes into the templates of LibTorch, fmt and nlohmann_json, which a unit instantiates once.
# In return, names in anonymous namespaces must be unique within a unit.
#
# CMake's own unity build writes absolute paths into these files, with which ccache would miss in every other checkout.
function(stoker_unity result)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;SPLIT")
  set(units "")
  foreach(source IN LISTS arg_SOURCES)
    file(RELATIVE_PATH local ${CMAKE_CURRENT_SOURCE_DIR} ${source})
    file(RELATIVE_PATH included ${PROJECT_SOURCE_DIR} ${source})
    string(REGEX MATCH "^[^/]+" unit ${local})
    foreach(folder IN LISTS arg_SPLIT)
      if(local MATCHES "^${folder}/")
        string(REPLACE "/" "_" unit ${folder})
      endif()
    endforeach()
    list(APPEND units ${unit})
    string(APPEND includes_${unit} "#include \"${included}\"\n")
  endforeach()

  list(REMOVE_DUPLICATES units)
  set(generated "")
  foreach(unit IN LISTS units)
    file(CONFIGURE OUTPUT unity/${unit}.cpp CONTENT "${includes_${unit}}")
    list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/unity/${unit}.cpp)
  endforeach()
  set(${result} ${generated} PARENT_SCOPE)
endfunction()

# stoker_precompile(TARGET HEADER...)
#
# Precompiles the headers. Of Stoker's own files, they may include only precompiled.h and precompiled_core.h. A precompiled
# header contains absolute paths, so its bytes differ in every checkout. With CCACHE_PCH_EXTSUM, ccache hashes the .sum
# file that is written here instead.
function(stoker_precompile target)
  target_precompile_headers(${target} PRIVATE ${ARGN})
  set(checksum "")
  foreach(header IN ITEMS precompiled.h precompiled_core.h)
    file(SHA256 ${PROJECT_SOURCE_DIR}/stoker/${header} own)
    string(APPEND checksum ${own})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/stoker/${header})
  endforeach()
  foreach(extension IN ITEMS pch gch) # Clang's and GCC's.
    file(CONFIGURE OUTPUT CMakeFiles/${target}.dir/cmake_pch.hxx.${extension}.sum CONTENT "${checksum} ${ARGN}\n")
  endforeach()
endfunction()

# Writes OUTPUT, a source file that defines `embedded_files()` with the given text files.
function(stoker_embed output)
  set(entries "")
  foreach(path IN LISTS ARGN)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${path})
    file(READ ${path} text)
    string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "stoker/base/embedded.h"

const std::map<std::string, std::string_view>& stoker::embedded_files() {
  static const std::map<std::string, std::string_view> kFiles{
@entries@  };
  return kFiles;
}
]])
endfunction()

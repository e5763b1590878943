#pragma once

#include <string>
#include <string_view>

namespace stoker {

/// Loads the shared library `file`, which is installed next to Stoker's own, and returns the address of `symbol` in it.
/// Libraries that are slow to load, such as Open MPI and Arrow, are linked only by such plug-ins. With `is_global`,
/// libraries that are loaded later can use the plug-in's symbols. If it cannot be loaded, the error ends with `remedy`.
void* load_plugin(const std::string& file, const char* symbol, bool is_global,
                  std::string_view remedy = "Install Stoker and its dependencies again");

}  // namespace stoker

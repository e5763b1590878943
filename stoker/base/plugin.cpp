#include "stoker/base/plugin.h"

#include <dlfcn.h>

#include "stoker/base/error.h"
#include "stoker/base/files.h"

namespace stoker {

void* load_plugin(const std::string& file, const char* symbol, bool is_global, std::string_view remedy) {
  static const char kInThisLibrary = 0;
  Dl_info library{};
  ::dladdr(&kInThisLibrary, &library);
  const fs::path path = fs::path(library.dli_fname).replace_filename(file);
  void* plugin = ::dlopen(path.c_str(), RTLD_LAZY | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
  void* address = plugin == nullptr ? nullptr : ::dlsym(plugin, symbol);
  if (address == nullptr) throw Error("cannot load {}: {}. {}", file, ::dlerror(), remedy);
  return address;
}

}  // namespace stoker

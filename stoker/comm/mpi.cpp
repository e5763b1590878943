#include "stoker/comm/mpi.h"

#include <dlfcn.h>

#include "stoker/base/error.h"
#include "stoker/base/files.h"

namespace stoker {
namespace {

Mpi* load() {
  static const char kInThisLibrary = 0;
  Dl_info library{};
  ::dladdr(&kInThisLibrary, &library);
  const fs::path path = fs::path(library.dli_fname).replace_filename("libstoker_mpi.so");
  // Globally, since MPI's own plug-ins look for its symbols there.
  void* module = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  void* entry = module == nullptr ? nullptr : ::dlsym(module, "stoker_mpi");
  if (entry == nullptr) throw Error("cannot load MPI: {}. Install Stoker and Open MPI again", ::dlerror());
  return reinterpret_cast<decltype(&stoker_mpi)>(entry)();
}

}  // namespace

Mpi& mpi() {
  static Mpi* const kLoaded = load();
  return *kLoaded;
}

}  // namespace stoker

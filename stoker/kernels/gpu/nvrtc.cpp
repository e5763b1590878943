#include "stoker/kernels/gpu/nvrtc.h"

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <dlfcn.h>

#include <mutex>
#include <typeindex>

#include "stoker/base/embedded.h"
#include "stoker/base/error.h"
#include "stoker/base/files.h"

namespace stoker::kernels::gpu {
namespace {

/// One of LibTorch's CUDA libraries. Its functions are found by name, so Stoker builds without CUDA's headers.
class CudaLibrary {
 public:
  explicit CudaLibrary(const fs::path& file) : handle_(::dlopen(file.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) throw Error("cannot load {}; install PyTorch for CUDA again", ::dlerror());
  }

  void* find(const char* function) const {
    void* address = ::dlsym(handle_, function);
    if (address == nullptr) throw Error("cannot load {}; install PyTorch for CUDA again", ::dlerror());
    return address;
  }

  /// Calls a function, and returns its status. The types of the arguments must match its parameters.
  template <class... Arguments>
  int status_of(const char* function, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(find(function))(arguments...);
  }

  template <class... Arguments>
  void call(const char* function, Arguments... arguments) const {
    check(function, status_of(function, arguments...));
  }

  static void check(const char* function, int status) {
    if (status != 0) throw Error("{} failed with CUDA's status {}", function, status);
  }

 private:
  void* handle_;
};

fs::path file_next_to(const void* function, const std::string& name) {
  Dl_info library{};
  ::dladdr(function, &library);
  return fs::path(library.dli_fname).replace_filename(name);
}

CudaLibrary libtorch_library(const std::string& name) {
  return CudaLibrary(file_next_to(reinterpret_cast<const void*>(&at::globalContext), name));
}

/// Returns the library that links NVRTC and the driver for LibTorch.
const CudaLibrary& toolkit() {
  static const CudaLibrary kLibrary = [] {
    const CudaLibrary library = libtorch_library("libcaffe2_nvrtc.so");
    // NVRTC opens its built-in functions by name alone, which does not find them in pip's folders.
    int major = 0;
    int minor = 0;
    library.call("nvrtcVersion", &major, &minor);
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    ::dlopen(file_next_to(library.find("nvrtcVersion"), builtins).c_str(), RTLD_LAZY);
    return library;
  }();
  return kLibrary;
}

/// Compiles `cuda/main.cuh` with these options, and returns the machine code.
std::string compile(const std::vector<std::string>& options) {
  const char* standard = "#include \"stoker/kernels/gpu/cuda/standard.cuh\"";
  std::vector<const char*> names{"cmath", "cstdint"};
  std::vector<const char*> headers{standard, standard};
  for (const auto& [name, text] : embedded_files()) {
    if (!name.starts_with("stoker/kernels/")) continue;
    names.push_back(name.c_str());
    headers.push_back(text.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): it is a string literal.
  }
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  void* program = nullptr;
  toolkit().call("nvrtcCreateProgram", &program, "#include \"stoker/kernels/gpu/cuda/main.cuh\"", "stoker",
                 static_cast<int>(names.size()), headers.data(), names.data());
  const auto destroy = c10::make_scope_exit([&] { toolkit().status_of("nvrtcDestroyProgram", &program); });
  const auto read = [&](const std::string& getter) {
    size_t size = 0;
    toolkit().call((getter + "Size").c_str(), program, &size);
    std::string bytes(size, '\0');
    toolkit().call(getter.c_str(), program, bytes.data());
    return bytes;
  };
  if (toolkit().status_of("nvrtcCompileProgram", program, static_cast<int>(words.size()), words.data()) != 0) {
    throw Error(
        "NVRTC cannot compile a kernel for this GPU; train with train.kernels=aten, or predict "
        "with --device cpu. It says: {}",
        read("nvrtcGetProgramLog"));
  }
  return read("nvrtcGetCUBIN");
}

/// An instance of a kernel that is loaded on one GPU.
class LoadedKernel {
 public:
  LoadedKernel(const Grid& grid, const std::type_info& kernel) {
    constexpr int kMajorCapability = 75;
    constexpr int kMinorCapability = 76;
    int device = 0;
    int major = 0;
    int minor = 0;
    toolkit().call("cuDeviceGet", &device, int{grid.device.index()});
    toolkit().call("cuDeviceGetAttribute", &major, kMajorCapability, device);
    toolkit().call("cuDeviceGetAttribute", &minor, kMinorCapability, device);

    const std::string full_name = c10::demangle(kernel.name());
    const std::string name = full_name.substr(full_name.rfind(':') + 1);
    const std::string entry = "stoker_" + name;
    const std::map<at::ScalarType, std::string> types{
        {at::kDouble, "double"}, {at::kFloat, "float"}, {at::kBFloat16, "BFloat16"}, {at::kHalf, "Half"}};
    const std::string code = compile(
        {"--std=c++20", "--device-as-default-execution-space", fmt::format("--gpu-architecture=sm_{}{}", major, minor),
         "-DKERNEL=" + name, "-DENTRY=" + entry, "-DTYPE=" + types.at(grid.type), fmt::format("-DPACK={}", grid.pack)});

    void* module = nullptr;
    toolkit().call("cuDevicePrimaryCtxRetain", &context_, device);
    toolkit().call("cuCtxSetCurrent", context_);
    toolkit().call("cuModuleLoadData", &module, code.data());
    toolkit().call("cuModuleGetFunction", &function_, module, entry.c_str());
  }

  void launch(const Grid& grid, const void* arguments) const {
    // These are looked up once, because a step has hundreds of launches.
    static const auto kGetStream = reinterpret_cast<int (*)(int, void**)>(
        libtorch_library("libtorch_cuda.so").find("aoti_torch_get_current_cuda_stream"));
    static const auto kSetContext = reinterpret_cast<int (*)(void*)>(toolkit().find("cuCtxSetCurrent"));
    static const auto kLaunch =
        reinterpret_cast<int (*)(void*, int, int, int, int, int, int, int, void*, const void**, void**)>(
            toolkit().find("cuLaunchKernel"));

    void* stream = nullptr;
    CudaLibrary::check("getCurrentCUDAStream", kGetStream(grid.device.index(), &stream));
    CudaLibrary::check("cuCtxSetCurrent", kSetContext(context_));
    const auto size = [](int64_t count) { return static_cast<int>(count); };
    CudaLibrary::check("cuLaunchKernel",
                       kLaunch(function_, size(grid.blocks[0]), size(grid.blocks[1]), 1, size(grid.threads[0]),
                               size(grid.threads[1]), 1, /*shared bytes*/ 0, stream, &arguments, nullptr));
  }

 private:
  void* context_ = nullptr;
  void* function_ = nullptr;
};

}  // namespace

void launch_with_nvrtc(const Grid& grid, const std::type_info& kernel, const void* arguments) {
  static std::mutex mutex;
  static std::map<std::tuple<std::type_index, at::ScalarType, int, int>, LoadedKernel> loaded;
  const c10::DeviceGuard on_device(grid.device);
  const std::scoped_lock lock(mutex);
  loaded.try_emplace({kernel, grid.type, grid.pack, grid.device.index()}, grid, kernel)
      .first->second.launch(grid, arguments);
}

}  // namespace stoker::kernels::gpu

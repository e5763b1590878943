// The few functions of NVIDIA's driver and management library that the monitor calls, for a machine with two GPUs.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage)
extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }
int nvmlInit_v2() { return 0; }

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal < 2 ? 0 : 101;
}

int cuDeviceGetPCIBusId(char* id, int length, int device) {
  return std::snprintf(id, length, "0000:%02x:00.0", 7 - device) > 0 ? 0 : 1;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** handle) {
  *handle = const_cast<char*>(std::strcmp(id, "0000:06:00.0") == 0 ? "second" : "first");
  return 0;
}

int nvmlDeviceGetName(void* handle, char* name, unsigned length) {
  return std::snprintf(name, length, "the %s GPU", static_cast<const char*>(handle)) > 0 ? 0 : 1;
}

int nvmlDeviceGetMemoryInfo(void* /*handle*/, void* memory) {
  constexpr std::array<uint64_t, 3> kTotalFreeUsed{800, 500, 300};
  std::memcpy(memory, kTotalFreeUsed.data(), sizeof kTotalFreeUsed);
  return 0;
}

int nvmlDeviceGetUtilizationRates(void* /*handle*/, void* percent) {
  constexpr std::array<unsigned, 2> kGpuAndMemory{75, 10};
  std::memcpy(percent, kGpuAndMemory.data(), sizeof kGpuAndMemory);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)

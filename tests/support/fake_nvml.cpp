// The few functions of NVIDIA's driver and management library that the monitor calls, for a machine with two GPUs.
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

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, const char** handle) {
  *handle = std::strcmp(id, "0000:06:00.0") == 0 ? "second" : "first";
  return 0;
}

int nvmlDeviceGetName(const char* handle, char* name, unsigned length) {
  return std::snprintf(name, length, "the %s GPU", handle) > 0 ? 0 : 1;
}

int nvmlDeviceGetMemoryInfo(const char* /*handle*/, uint64_t* total_free_used) {
  total_free_used[0] = 800;
  total_free_used[1] = 500;
  total_free_used[2] = 300;
  return 0;
}

int nvmlDeviceGetUtilizationRates(const char* /*handle*/, unsigned* gpu_memory) {
  gpu_memory[0] = 75;
  gpu_memory[1] = 10;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)

#include "stoker/base/error.h"
#include "stoker/comm/nccl_transport.h"

namespace stoker {

bool has_nccl() { return false; }

std::unique_ptr<Transport> make_nccl_transport(const Group& /*group*/, at::Device device) {
  throw InputError(
      "several ranks on {} need NCCL, which this build lacks; build where CMake finds it, or set train.device=cpu",
      device.str());
}

}  // namespace stoker

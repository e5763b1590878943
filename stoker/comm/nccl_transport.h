#pragma once

#include <memory>

#include "stoker/comm/group.h"

namespace stoker {

bool has_nccl();

/// Collectives on CUDA tensors, on a stream of their own. Collective. The build picks `nccl.cpp` or `no_nccl.cpp`.
std::unique_ptr<Transport> make_nccl_transport(const Group& group, at::Device device);

}  // namespace stoker

#pragma once

#include <memory>

#include "stoker/comm/group.h"

namespace stoker {

bool has_nccl();

/// Creates the transport for CUDA tensors, whose collectives run on their own stream. All ranks of the group must call
/// this together. The build picks `nccl.cpp` or `no_nccl.cpp`.
std::unique_ptr<Transport> make_nccl_transport(const Group& group, at::Device device);

}  // namespace stoker

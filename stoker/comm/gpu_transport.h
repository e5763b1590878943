#pragma once

#include <memory>

#include "stoker/comm/group.h"

namespace stoker {

/// Creates the transport for tensors on a GPU. All ranks of the group must call this together.
///
/// Its collectives run on a stream of their own, and never block the host. Each is queued whole when it starts, so all
/// ranks queue them in the order of the program. Half-precision values are summed in float32.
std::unique_ptr<Transport> make_gpu_transport(const Group& group, at::Device device);

}  // namespace stoker

#pragma once

#include <c10/core/Device.h>

namespace stoker {

/// While it lives, layers made on this thread keep their tensors on the `meta` device, where a tensor has a shape
/// and no contents. The tuned kernels go through their motions on such tensors, and `memory_use(at::kMeta)` counts
/// what they would take. So a model of any size can be measured in a moment.
class Rehearsal {
 public:
  Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal();

  /// Where a layer makes its tensors, until an engine moves them.
  static c10::Device device();
};

}  // namespace stoker

#pragma once

#include <c10/core/Device.h>

namespace stoker {

/// While a `DryRun` exists, layers that are created on this thread put their tensors on the `meta` device, where a
/// tensor has a shape but no data. The tuned kernels allocate their outputs for such tensors but compute nothing, and
/// `memory_use(at::kMeta)` counts the memory that real tensors would take. So a model of any size can be measured
/// quickly.
class DryRun {
 public:
  DryRun();
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;
  ~DryRun();

  /// Returns the device on which a layer creates its tensors, until an engine moves them: meta in a dry run, else the
  /// CPU.
  static c10::Device device();
};

}  // namespace stoker

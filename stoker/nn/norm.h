#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/options.h"
#include "stoker/kernels/ops.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

/// A normalisation of images, with a gain and a bias for each channel.
class Norm : public Layer {
 public:
  /// `activation(norm(x) + residual)`, as one kernel.
  at::Tensor forward(const at::Tensor& x, kernels::Activation activation = kernels::Activation::kNone,
                     const at::Tensor& residual = {});

 protected:
  explicit Norm(int64_t channels);

 private:
  virtual at::Tensor normalize(const at::Tensor& x, const kernels::NormTail& tail) = 0;

  at::Tensor weight_;
  at::Tensor bias_;
};

/// A batch with only one value for each channel has no variance, and uses the running statistics.
class BatchNorm : public Norm {
 public:
  /// With `sync`, the batch is the whole round, on all ranks; else it is this rank's part.
  explicit BatchNorm(int64_t channels, bool sync = false);

  bool joins_ranks() const override { return sync_; }

 private:
  at::Tensor normalize(const at::Tensor& x, const kernels::NormTail& tail) override;

  bool sync_;
  kernels::RunningStatistics running_;
  at::Tensor batches_;
};

class GroupNorm : public Norm {
 public:
  GroupNorm(int64_t groups, int64_t channels) : Norm(channels), groups_(groups) {}

 private:
  at::Tensor normalize(const at::Tensor& x, const kernels::NormTail& tail) override;

  int64_t groups_;
};

enum class NormKind : uint8_t { kBatch, kSyncBatch, kGroup };

inline std::vector<std::string> names_of(NormKind /*unused*/) { return {"batch", "sync_batch", "group"}; }

/// A model's choice of norm.
struct NormOptions {
  NormKind kind = NormKind::kBatch;
  int64_t groups = 32;

  void describe(Fields& fields);
  std::shared_ptr<Norm> make(int64_t channels) const;
};

}  // namespace stoker::nn

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/config/options.h"
#include "stoker/kernels/ops.h"
#include "stoker/nn/forward_context.h"
#include "stoker/nn/layer.h"

namespace stoker::nn {

/// A normalisation of images, with the parameters `weight` [C] and `bias` [C].
class Norm : public Layer {
 public:
  /// Returns `activation(norm(x) + residual)`, computed by one kernel. `x` and `residual` are [N, C, H, W].
  at::Tensor forward(const at::Tensor& x, const ForwardContext& context,
                     kernels::Activation activation = kernels::Activation::kNone, const at::Tensor& residual = {});
  /// Does the same without a context, which only a synchronised batch norm needs.
  at::Tensor forward(const at::Tensor& x, kernels::Activation activation = kernels::Activation::kNone,
                     const at::Tensor& residual = {});

 protected:
  /// Unless `is_trained`, the gain and the bias are buffers that stay at 1 and 0.
  explicit Norm(int64_t channels, bool is_trained = true);

 private:
  virtual at::Tensor normalize(const at::Tensor& x, const ForwardContext& context,
                               const kernels::NormEpilogue& epilogue) = 0;

  at::Tensor weight_;
  at::Tensor bias_;
};

/// Batch normalisation, with the parameters and buffers of `torch.nn.BatchNorm2d`. A batch with only one value for each
/// channel has no variance, so it is normalised by the running statistics.
class BatchNorm : public Norm {
 public:
  /// With `sync`, the statistics are those of the micro-batch on all data-parallel ranks, as in `SyncBatchNorm`.
  explicit BatchNorm(int64_t channels, bool sync = false, bool is_trained = true);

  bool is_collective() const override { return sync_; }
  Tensors running_statistics() const override { return {running_.mean, running_.variance}; }

 private:
  at::Tensor normalize(const at::Tensor& x, const ForwardContext& context,
                       const kernels::NormEpilogue& epilogue) override;

  bool sync_;
  kernels::RunningStatistics running_;
  at::Tensor batches_;
};

/// Group normalisation, as in `torch.nn.GroupNorm`.
class GroupNorm : public Norm {
 public:
  GroupNorm(int64_t groups, int64_t channels) : Norm(channels), groups_(groups) {}

 private:
  at::Tensor normalize(const at::Tensor& x, const ForwardContext& context,
                       const kernels::NormEpilogue& epilogue) override;

  int64_t groups_;
};

enum class NormKind : uint8_t { kBatch, kSyncBatch, kGroup };

inline std::vector<std::string> names_of(NormKind /*unused*/) { return {"batch", "sync_batch", "group"}; }

/// The options with which a recipe chooses a convolutional network's norm.
struct NormOptions {
  NormKind kind = NormKind::kBatch;
  int64_t groups = 32;

  void describe(Fields& fields);
  /// Makes a norm of the chosen kind.
  std::shared_ptr<Norm> make(int64_t channels) const;
};

}  // namespace stoker::nn

#pragma once

#include <map>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/optim/curvature.h"

namespace stoker {

/// The curvature of all weights that can be observed, and THOR's rule for which to rebuild. All data ranks hold the
/// same.
class Preconditioner final : public kernels::Tap {
 public:
  struct Rule {
    double damping;
    double refresh_threshold;
    double freeze_threshold;
  };

  Preconditioner(const ParameterStore& parameters, int64_t block_size);

  /// Starts a step's sums afresh, for all layers but the frozen ones.
  void listen(int64_t samples, double loss_scale);
  bool wants(const at::Tensor& weight, kernels::Role role) const override;
  void hear(const kernels::Use& use, const at::Tensor& gradient) override;

  /// If it was listening: adds up the ranks' sums, shares the inversions out, and exchanges them. Collective.
  void refresh(const Rule& rule);

  /// Whether the weight has inverses yet. If not, `apply` leaves its gradient as it is.
  bool knows(const at::Tensor& weight) const;
  void apply(const at::Tensor& weight, const at::Tensor& gradient) const;

  /// What became of the layers at the last refresh: `layers_refreshed`, `layers_kept` and `layers_frozen`. Collective.
  Json census() const;
  NamedTensors state() const;

 private:
  enum class Fate : uint8_t { kUnseen, kRefreshed, kKept, kFrozen };

  struct Layer {
    const ParameterStore::Entry* entry;
    Curvature curvature;
    Curvature::Sums sums;  ///< Only while it is listened to.
    /// Three float64 on the CPU, so that checkpoints keep them.
    at::Tensor notes = at::zeros({3}, at::kDouble);

    Fate fate() const { return static_cast<Fate>(notes.data_ptr<double>()[0]); }
    void set_fate(Fate fate) const { notes.data_ptr<double>()[0] = static_cast<double>(fate); }
    double& trace() const { return notes.data_ptr<double>()[1]; }   ///< Of the factors behind the inverses.
    double& raises() const { return notes.data_ptr<double>()[2]; }  ///< How often its damping was raised.
  };

  /// A layer whose inverses are to be replaced, with its new trace.
  using Rebuild = std::pair<Layer*, double>;

  std::vector<Rebuild> judge(const Rule& rule);
  /// Returns warnings.
  std::vector<std::string> rebuild(const std::vector<Rebuild>& chosen, double damping) const;
  const Layer* find(const at::Tensor& weight) const;

  Mesh mesh_;
  std::vector<Layer> layers_;
  std::map<const void*, size_t> places_;
  int64_t samples_ = 0;
  double scale_ = 1;
  bool is_listening_ = false;
};

}  // namespace stoker

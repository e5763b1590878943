#pragma once

#include <map>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/optim/curvature.h"

namespace stoker {

/// THOR's preconditioner: the curvature of every weight that has a backward hook, and the rule for when to invert it
/// again. All data ranks hold the same state.
class Preconditioner {
 public:
  struct Rule {
    double damping;
    double refresh_threshold;
    double freeze_threshold;
  };

  /// With relative factors, only the hidden matrices are preconditioned.
  Preconditioner(const ParameterStore& parameters, Curvature::Form form);
  Preconditioner(const Preconditioner&) = delete;
  Preconditioner& operator=(const Preconditioner&) = delete;
  ~Preconditioner() { remove_hooks(); }

  /// Sets a backward hook on every layer that is not frozen, which sums that layer's Kronecker factors over the next
  /// step.
  void collect_factors(int64_t samples, double loss_scale);
  /// If factors were collected, this all-reduces them, divides their inversions among the ranks, and removes the hooks.
  /// It is a collective.
  void refresh(const Rule& rule);

  /// Logs the matrices that should have been preconditioned, but were not observed. It is a collective.
  void announce_unobserved() const;
  /// Preconditions a weight's gradient in place. If the weight has no inverse factors, the gradient stays as it is.
  void apply(const at::Tensor& weight, const at::Tensor& gradient) const;

  /// Counts what the last refresh did with the layers: `layers_refreshed`, `layers_kept` and `layers_frozen`. It is a
  /// collective.
  Json status_counts() const;
  /// Returns the tensors that a checkpoint must keep.
  NamedTensors state() const;

 private:
  enum class Status : uint8_t { kUnseen, kRefreshed, kKept, kFrozen };

  struct Layer {
    const ParameterStore::Entry* entry;
    Curvature curvature;
    Curvature::Sums sums;  ///< Defined only while the layer has its hook.
    /// The next three values, as a tensor on the CPU so that checkpoints keep them.
    at::Tensor notes = at::zeros({3}, at::kDouble);

    Status status() const { return static_cast<Status>(notes.data_ptr<double>()[0]); }
    void set_status(Status status) const { notes.data_ptr<double>()[0] = static_cast<double>(status); }
    double& trace() const {
      return notes.data_ptr<double>()[1];
    }  ///< The trace of the factors that were last inverted.
    double& raises() const { return notes.data_ptr<double>()[2]; }  ///< How often its damping was raised.
  };

  /// A layer whose inverses are to be replaced, with its new trace.
  using Rebuild = std::pair<Layer*, double>;

  void remove_hooks() const;
  std::vector<Rebuild> choose_layers(const Rule& rule);
  /// Inverts the factors of the chosen layers, and returns warnings for the log.
  std::vector<std::string> rebuild(const std::vector<Rebuild>& chosen, double damping) const;
  const Layer* find(const at::Tensor& weight) const;

  /// Whether a weight has inverse factors yet.
  bool knows(const at::Tensor& weight) const;

  Mesh mesh_;
  std::vector<const ParameterStore::Entry*> matrices_;
  std::vector<Layer> layers_;
  std::map<const void*, size_t> places_;
  int64_t samples_ = 0;
  bool is_collecting_ = false;
};

}  // namespace stoker

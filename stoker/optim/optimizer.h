#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/config/options.h"
#include "stoker/config/patterns.h"
#include "stoker/optim/parameter_store.h"
#include "stoker/optim/schedule.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

class Optimizer;

/// Settings that differ from the optimizer's own for some parameters.
struct ParameterGroup {
  Patterns match;
  double lr_scale = 1;
  std::optional<double> weight_decay;

  void describe(Fields& fields);
};

/// Lookahead (Zhang and others, 2019) keeps a slow copy of the weights, which follows the optimizer's part of the way.
struct LookaheadOptions {
  int64_t every = 5;
  double share = 0.5;

  void describe(Fields& fields);
};

/// The options that every optimizer has.
struct OptimizerOptions {
  using Kind = Optimizer;

  double lr = 1e-3;
  double weight_decay = 0;
  std::vector<ParameterGroup> groups;
  std::optional<LookaheadOptions> lookahead;

  void describe(Fields& fields);
};

/// Updates the values that this rank owns from their gradients. The base class resolves the parameter groups and the
/// sharding. A subclass implements `apply`, for flat runs of elements that have the same settings.
class Optimizer {
 public:
  static constexpr std::string_view kKind = "optimizer";

  struct Context {
    const ParameterStore& parameters;
    bool began_in_format_1 = false;  ///< Whether the run must keep the defaults of that format's release.
  };

  /// What the update of an element depends on. With `kNorms` or `kMatrices`, no `Update` spans two parameters, though
  /// under ZeRO or tensor parallelism it may be only part of one. With `kMatrices`, tensor parallelism is refused.
  enum class Needs : uint8_t { kElements, kNorms, kMatrices };

  virtual ~Optimizer() = default;

  Needs needs() const { return needs_; }
  /// Returns the learning rate that schedules start from.
  double base_lr() const { return base_lr_; }
  /// Tells the optimizer how long the run is, for options that are schedules. Without this call they keep their first
  /// value.
  virtual void fit_to(const Schedule::Context& /*run*/) {}

  struct Step {
    int64_t number;   ///< The number of the update that the step will make, counted from 1.
    int64_t samples;  ///< The size of the global batch.
    double loss_scale;
  };

  /// Is called before a step's forward and backward passes, and again if they are repeated. An optimizer that needs
  /// more than gradients sets its hooks here; see `kernels::Weight::set_hook`.
  virtual void begin_step(const Step& /*step*/) {}

  /// Whether the optimizer measures the rows that pass through the layers, so that each token must have its own.
  virtual bool observes_rows() const { return false; }

  /// Applies update `number`, counted from 1.
  void update(double lr, int64_t number);

  const ParameterStore& parameters() const { return parameters_; }
  /// Returns a flat buffer for each kind of state, such as "exp_avg". They are indexed by
  /// `ParameterStore::Bucket::local`.
  const NamedTensors& state() const { return state_; }
  /// Returns any other state, which must be contiguous and the same on all data ranks. A checkpoint is restored into
  /// these same tensors.
  virtual NamedTensors whole_state() const { return {}; }
  /// Returns numbers for the log, as they are after this many updates. It is a collective.
  virtual Json readings(int64_t /*updates*/) const { return Json::object(); }

 protected:
  /// A flat run of elements to update.
  struct Update {
    at::Tensor values;
    at::Tensor gradients;
    Range range;  ///< The matching part of a state buffer.
    double lr;
    double weight_decay;
    int64_t tensor;  ///< The index of the store's entry in which the run starts.
  };

  /// The updates that share a learning rate and a weight decay, as lists for the functions in `kernels/updates.h`.
  struct UpdateList {
    double lr;
    double weight_decay;
    Tensors values;
    Tensors gradients;
    std::vector<Range> ranges;

    /// Returns the matching parts of a state buffer, or an empty list if the buffer is undefined.
    Tensors parts_of(const at::Tensor& buffer) const;
  };

  /// Returns one list for each combination of settings, however many tensors have it.
  static std::vector<UpdateList> by_settings(const std::vector<Update>& updates);

  Optimizer(const OptimizerOptions& options, const Context& context, Needs needs = Needs::kElements);

  /// Returns a new buffer of zeros, with an element for each value that this rank owns. Checkpoints keep it under
  /// `name`.
  at::Tensor add_state(const std::string& name);
  const Mesh& mesh() const { return parameters_.mesh(); }

  /// Returns a copy of the gradients that this rank owns, laid out like a state buffer.
  at::Tensor copy_gradients() const;
  /// Calls `change` with each parameter's part of a state buffer, whole and in the parameter's shape, to be changed in
  /// place. Under ZeRO this all-gathers one bucket at a time, and a rank skips the parameters of which it owns nothing.
  void change_whole_tensors(const at::Tensor& buffer,
                            const std::function<void(const ParameterStore::Entry&, const at::Tensor&)>& change) const;

 private:
  struct Segment {
    const ParameterStore::Bucket* bucket;
    Range range;  ///< Within the bucket's owned part.
    double lr_scale;
    double weight_decay;
    int64_t tensor;
  };

  /// Makes update `number`. It is called on every rank, even one that owns nothing.
  virtual void apply(const std::vector<Update>& updates, int64_t number) = 0;
  void append(const Segment& next);
  void look_ahead(const LookaheadOptions& options) const;

  const ParameterStore& parameters_;
  Needs needs_;
  double base_lr_;
  std::vector<Segment> segments_;
  NamedTensors state_;
  std::optional<LookaheadOptions> lookahead_;
  at::Tensor slow_weights_;
};

}  // namespace stoker

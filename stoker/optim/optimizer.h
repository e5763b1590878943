#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/options.h"
#include "stoker/base/patterns.h"
#include "stoker/optim/parameter_store.h"
#include "stoker/optim/schedule.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

class Optimizer;

struct ParameterGroup {
  Patterns match;
  double lr_scale = 1;
  std::optional<double> weight_decay;

  void describe(Fields& fields);
};

/// What every optimizer takes.
struct OptimizerOptions {
  using Kind = Optimizer;

  double lr = 1e-3;
  double weight_decay = 0;
  std::vector<ParameterGroup> groups;

  void describe(Fields& fields);
};

/// Updates the values that this rank owns from their gradients. The base class resolves the parameter groups; a
/// subclass says how runs of elements with the same settings move.
class Optimizer {
 public:
  static constexpr std::string_view kKind = "optimizer";
  struct Context {
    const ParameterStore& parameters;
  };

  /// What an element's update depends on. Beyond `kElements`, no `Update` spans two parameters, though under ZeRO or a
  /// tensor split it may be only a part of one. With `kMatrices`, a tensor split is refused.
  enum class Needs : uint8_t { kElements, kNorms, kMatrices };

  virtual ~Optimizer() = default;

  Needs needs() const { return needs_; }

  /// The rate that schedules start from.
  double base_lr() const { return base_lr_; }
  /// For options that are schedules. Without this call, they stay at their start.
  virtual void fit_to(const Schedule::Context& /*run*/) {}

  struct Step {
    int64_t number;   ///< Of the update that it is to bring.
    int64_t samples;  ///< On all ranks.
    double loss_scale;
  };

  /// Called before a step's passes, and again if they are repeated. Returns what is to listen in on them, if anything.
  virtual kernels::Tap* begin_step(const Step& /*step*/) { return nullptr; }

  /// Applies update `number`, counted from 1.
  void update(double lr, int64_t number);

  const ParameterStore& parameters() const { return parameters_; }
  /// A buffer for each kind of state, such as "exp_avg", laid out by `ParameterStore::Bucket::local`.
  const NamedTensors& state() const { return state_; }
  /// Any other state, which is contiguous and the same on all data ranks. Checkpoints are restored into these very
  /// tensors.
  virtual NamedTensors whole_state() const { return {}; }
  /// Numbers for the log, as they stand after so many updates. Collective.
  virtual Json readings(int64_t /*updates*/) const { return Json::object(); }

 protected:
  struct Update {
    at::Tensor values;
    at::Tensor gradients;
    Range range;  ///< Selects the matching part of a state buffer.
    double lr;
    double weight_decay;
    int64_t tensor;  ///< The index of the store's entry at which it starts.
  };

  Optimizer(const OptimizerOptions& options, const Context& context, Needs needs = Needs::kElements);

  /// A buffer of zeros with an element for each value that this rank owns. It is checkpointed under `name`.
  at::Tensor add_state(const std::string& name);

  const Mesh& mesh() const { return parameters_.mesh(); }

  /// Those that this rank owns, laid out like a state buffer.
  at::Tensor copy_gradients() const;

  /// Lets `change` work in place on each parameter's part of such a buffer, whole and in its shape. Under ZeRO, a
  /// bucket at a time is gathered for that, and a rank skips the parameters that it owns nothing of. Collective.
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

  /// Called on every rank, also one that owns nothing.
  virtual void apply(const std::vector<Update>& updates, int64_t number) = 0;
  void append(const Segment& next);

  const ParameterStore& parameters_;
  Needs needs_;
  double base_lr_;
  std::vector<Segment> segments_;
  NamedTensors state_;
};

}  // namespace stoker

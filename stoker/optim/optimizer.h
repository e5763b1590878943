#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/options.h"
#include "stoker/comm/group.h"
#include "stoker/optim/parameter_store.h"
#include "stoker/runtime/tensors.h"

namespace stoker {

class Optimizer;

struct ParameterGroup {
  std::vector<std::string> match;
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
    Group group;  ///< The ranks that share them.
  };

  virtual ~Optimizer() = default;

  /// The rate that schedules start from.
  double base_lr() const { return base_lr_; }
  /// Applies update `number`, counted from 1.
  void update(double lr, int64_t number);

  const ParameterStore& parameters() const { return parameters_; }
  /// A buffer for each kind of state, such as "exp_avg", laid out by `ParameterStore::Bucket::local`.
  const NamedTensors& state() const { return state_; }

 protected:
  struct Update {
    at::Tensor values;
    at::Tensor gradients;
    Range range;  ///< Selects the matching part of a state buffer.
    double lr;
    double weight_decay;
    int64_t number;
    int64_t tensor;  ///< The index of the store's entry at which it starts.
  };

  /// With `kTensors`, no update spans two parameters. Under ZeRO it may still be only a part of one.
  enum class Granularity : uint8_t { kElements, kTensors };

  Optimizer(const OptimizerOptions& options, const Context& context, Granularity granularity = Granularity::kElements);

  /// A buffer of zeros with an element for each value that this rank owns. It is checkpointed under `name`.
  at::Tensor add_state(const std::string& name);

 private:
  struct Segment {
    const ParameterStore::Bucket* bucket;
    Range range;  ///< Within the bucket's owned part.
    double lr_scale;
    double weight_decay;
    int64_t tensor;
  };

  /// Called on every rank, also one that owns nothing.
  virtual void apply(const std::vector<Update>& updates) = 0;
  void append(const Segment& next, Granularity granularity);

  const ParameterStore& parameters_;
  double base_lr_;
  std::vector<Segment> segments_;
  NamedTensors state_;
};

}  // namespace stoker

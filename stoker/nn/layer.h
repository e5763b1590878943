#pragma once

#include <torch/nn/module.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "stoker/base/random.h"
#include "stoker/base/range.h"
#include "stoker/kernels/weight.h"
#include "stoker/runtime/tensors.h"

namespace stoker::nn {

using kernels::Role;
using kernels::StorageFormat;
using kernels::Weight;

/// The part of a whole tensor that a rank holds under tensor parallelism: a range of one dimension.
struct Slice {
  int64_t dimension = 0;
  std::optional<Range> range;  ///< Empty if the rank holds the whole tensor.
  /// If the dimension consists of several equal parts, such as queries, keys and values, the rank holds `range` of
  /// each.
  int64_t parts = 1;

  /// Returns this part of `whole` as a view, which has an extra dimension if there are several parts.
  at::Tensor of(const at::Tensor& whole) const {
    if (!range) return whole;
    if (parts == 1) return whole.narrow(dimension, range->begin, range->size());
    return whole.unflatten(dimension, {parts, -1}).narrow(dimension + 1, range->begin, range->size());
  }
};

/// The distribution of a parameter's initial values.
struct Initializer {
  enum class Kind : uint8_t { kConstant, kUniform, kNormal, kIdentity };

  Kind kind = Kind::kConstant;
  double scale = 0;

  static Initializer constant(double value) { return {Kind::kConstant, value}; }
  /// Draws from -bound to bound.
  static Initializer uniform(double bound) { return {Kind::kUniform, bound}; }
  static Initializer normal(double deviation) { return {Kind::kNormal, deviation}; }
  /// Draws uniformly within ±1 / √fan_in, as the linear and convolutional layers of `torch.nn` do by default.
  static Initializer by_fan_in(int64_t fan_in);
  /// Starts a convolution as the identity: filter i copies input channel i. Any further filters are drawn `by_fan_in`.
  static Initializer identity(int64_t fan_in) { return {Kind::kIdentity, by_fan_in(fan_in).scale}; }

  /// Fills `target`, which is `slice` of a tensor of `whole_shape`. Each element is a function of `random` and of its
  /// row-major index in the whole tensor, so the values do not depend on the layout, the strides or the type.
  void fill(const at::Tensor& target, Random random, at::IntArrayRef whole_shape, const Slice& slice) const;
};

/// What optimizers may know about a parameter besides its shape.
struct Purpose {
  Role role = Role::kOther;
  int64_t groups = 1;            ///< The groups of a convolution.
  bool is_output_layer = false;  ///< Whether the parameter belongs to `Model::output_layer`.
  /// Whether only the kernels' matrix products read it, so that in mixed precision its half-precision copy is enough.
  bool is_only_multiplied = false;
};

/// A named parameter, with all that its layer declared about it.
struct Parameter {
  std::string name;
  at::Tensor tensor;
  std::optional<Initializer> initializer;  ///< Empty if the tensor has its own values, as a stock module's does.
  Purpose purpose;
  std::vector<int64_t> whole_shape = tensor.sizes().vec();  ///< The shape before any tensor-parallel split.
  Slice slice;                                              ///< The part of the whole that `tensor` is.
  bool is_loaded = false;      ///< Whether the tensor has been given values, which replace the initializer's.
  Weight weight = tensor;      ///< The same tensor as the layer's kernels see it.
  at::Tensor follows;          ///< The parameter after which this one should be stored, so that both are one view.
  bool is_transposed = false;  ///< Whether state dicts hold the transpose of this matrix, as those of GPT-2 do.
  bool is_base = false;  ///< Whether it is a frozen weight from `init.from` under LoRA, which checkpoints leave out.

  bool is_split() const { return tensor.sizes() != whole_shape; }
  /// Turns the matrix into what a state dict holds for it, or the reverse. Any other tensor is returned as it is.
  at::Tensor oriented(const at::Tensor& values) const { return is_transposed ? values.t() : values; }
  /// Whether the tensor is stored in channels-last order, which oneDNN and cuDNN read fastest. A stock module's weight
  /// keeps its order, because the order of the module's outputs depends on it.
  bool is_channels_last() const { return tensor.dim() == 4 && initializer; }
};

/// A module that declares its parameters without allocating them, so a model of any size is cheap to construct. The
/// parameters read as NaN until an engine or `load_weights` gives them memory and values.
class Layer : public torch::nn::Module {
 public:
  /// Constructs a child module and registers it under a dotted path, such as "output.dense". Empty modules are made for
  /// the levels between, so that parameters get the names that other libraries use.
  template <class Child, class... Args>
  std::shared_ptr<Child> add(const std::string& path, Args&&... args) {
    auto child = std::make_shared<Child>(std::forward<Args>(args)...);
    register_at(path, child);
    return child;
  }

  /// Fills in `parameter` with what this layer declared for its own parameter `name`.
  void describe(const std::string& name, Parameter& parameter) const;

  /// Records that this layer's own parameter `name` has been given values, which an engine must then keep.
  void note_loaded(const std::string& name) { loaded_.insert(name); }

  /// Whether the layer communicates with other data-parallel ranks, so that a rank must run it even without samples.
  virtual bool is_collective() const { return false; }

  /// Returns the layer's own buffers that are moving averages over batches. The engine keeps them equal on all ranks.
  virtual Tensors running_statistics() const { return {}; }

 protected:
  /// Registers a parameter of this shape, of which this rank holds `slice`.
  Weight declare(const std::string& name, at::IntArrayRef shape, Initializer initializer, Purpose purpose = {},
                 const Slice& slice = {});
  /// Registers the parameter `original` of `owner` under a second name, as a tied weight.
  void tie(const std::string& name, const Layer& owner, const std::string& original);
  /// Asks for this layer's parameter `name` to be stored right after `previous`; see `Parameter::follows`.
  void store_after(const std::string& name, const at::Tensor& previous) { declared_.at(name).follows = previous; }
  /// Has state dicts hold the transpose of this layer's matrix `name`.
  void save_transposed(const std::string& name) { declared_.at(name).is_transposed = true; }

 private:
  void register_at(const std::string& path, std::shared_ptr<Module> child);

  std::map<std::string, Parameter> declared_;
  std::set<std::string> loaded_;
};

/// Returns the parameters of any module and of the modules inside it, with `prefix` before their names.
std::vector<Parameter> parameters_of(const torch::nn::Module& module, const std::string& prefix = "");

/// Whether `module` or any layer inside it communicates with other data-parallel ranks; see `Layer::is_collective`.
bool has_collective_layer(const torch::nn::Module& module);

/// Returns a module's own running statistics, without those of its children. A `Layer` can list them itself. Otherwise
/// they are found by LibTorch's convention: vectors whose names end in `running_mean` or `running_var`.
Tensors running_statistics_of(const torch::nn::Module& module);

}  // namespace stoker::nn

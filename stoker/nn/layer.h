#pragma once

#include <torch/nn/module.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "stoker/base/random.h"
#include "stoker/base/range.h"
#include "stoker/kernels/tap.h"

namespace stoker::nn {

/// The part of a whole tensor that a rank holds: a range of one dimension.
struct Slice {
  int64_t dimension = 0;
  std::optional<Range> range;  ///< Empty for all of it.

  /// A view.
  at::Tensor of(const at::Tensor& whole) const {
    return range ? whole.narrow(dimension, range->begin, range->size()) : whole;
  }
};

/// A tensor with that shape and one element of memory, which is NaN.
at::Tensor placeholder(at::IntArrayRef shape, const at::TensorOptions& options);
bool is_placeholder(const at::Tensor& tensor);

/// How a parameter starts out.
struct Initializer {
  enum class Kind : uint8_t { kConstant, kUniform, kNormal };

  Kind kind = Kind::kConstant;
  double scale = 0;

  static Initializer constant(double value) { return {Kind::kConstant, value}; }
  static Initializer uniform(double bound) { return {Kind::kUniform, bound}; }
  static Initializer normal(double deviation) { return {Kind::kNormal, deviation}; }

  /// `target` is that slice of a tensor of `whole_shape`. Each element is a function of `random` and its row-major
  /// index in the whole, whatever the target's strides or type.
  void fill(const at::Tensor& target, Random random, at::IntArrayRef whole_shape, const Slice& slice) const;
};

using kernels::Role;

/// What optimizers may know of a parameter besides its shape.
struct Purpose {
  Role role = Role::kOther;
  int64_t groups = 1;  ///< Of a convolution.
};

struct Parameter {
  std::string name;
  at::Tensor tensor;
  std::optional<Initializer> initializer;  ///< Empty if the tensor already has its values.
  Purpose purpose;
  std::vector<int64_t> whole_shape = tensor.sizes().vec();
  Slice slice;             ///< What `tensor` is of the whole.
  bool is_loaded = false;  ///< Whether the tensor has been given values that take the place of the initializer's.

  bool is_split() const { return tensor.sizes() != whole_shape; }
  /// Our convolutions' weights are, as oneDNN and cuDNN both read that fastest. A stock module's keep their order, on
  /// which that of its outputs depends.
  bool is_channels_last() const { return tensor.dim() == 4 && initializer; }
};

/// A module that declares its parameters without allocating them. They read as NaN until a `ParameterStore`
/// gives them memory and values, so a model of any size is cheap to construct.
class Layer : public torch::nn::Module {
 public:
  /// Fills in what was declared of the layer's own parameter of that name.
  void describe(const std::string& name, Parameter& parameter) const;

  /// Notes that the layer's own parameter of that name has been given values, which an engine must keep.
  void note_loaded(const std::string& name) { loaded_.insert(name); }

  /// Whether the layer talks to other ranks, so that all must run it, with samples or without.
  virtual bool joins_ranks() const { return false; }

 protected:
  /// Returns `slice` of a parameter of that shape.
  at::Tensor declare(const std::string& name, at::IntArrayRef shape, Initializer initializer, Purpose purpose = {},
                     const Slice& slice = {});

 private:
  std::map<std::string, std::tuple<Initializer, Purpose, std::vector<int64_t>, Slice>> declared_;
  std::set<std::string> loaded_;
};

/// The parameters of any module and those inside it, with `prefix` before their names.
std::vector<Parameter> parameters_of(const torch::nn::Module& module, const std::string& prefix = "");

/// Whether any layer in the module does.
bool joins_ranks(const torch::nn::Module& module);

}  // namespace stoker::nn

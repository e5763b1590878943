#pragma once

#include <torch/nn/module.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/random.h"
#include "stoker/kernels/tap.h"

namespace stoker::nn {

/// How a parameter starts out.
struct Initializer {
  enum class Kind : uint8_t { kConstant, kUniform, kNormal };

  Kind kind = Kind::kConstant;
  double scale = 0;

  static Initializer constant(double value) { return {Kind::kConstant, value}; }
  static Initializer uniform(double bound) { return {Kind::kUniform, bound}; }
  static Initializer normal(double deviation) { return {Kind::kNormal, deviation}; }

  /// Each element is a function of `random` and its row-major index, whatever the target's strides or type.
  void fill(const at::Tensor& target, Random random) const;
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
};

/// A module that declares its parameters without allocating them. They read as NaN until a `ParameterStore`
/// gives them memory and values, so a model of any size is cheap to construct.
class Layer : public torch::nn::Module {
 public:
  /// Fills in what was declared of the layer's own parameter of that name.
  void describe(const std::string& name, Parameter& parameter) const;

  /// Whether the layer talks to other ranks, so that all must run it, with samples or without.
  virtual bool joins_ranks() const { return false; }

 protected:
  at::Tensor declare(const std::string& name, at::IntArrayRef shape, Initializer initializer, Purpose purpose = {});

 private:
  std::map<std::string, std::pair<Initializer, Purpose>> declared_;
};

/// The parameters of any module and those inside it, with `prefix` before their names.
std::vector<Parameter> parameters_of(const torch::nn::Module& module, const std::string& prefix = "");

/// Whether any layer in the module does.
bool joins_ranks(const torch::nn::Module& module);

}  // namespace stoker::nn

#pragma once

#include <torch/nn/module.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stoker/base/random.h"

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

/// A module that declares its parameters without allocating them. They read as NaN until a `ParameterStore`
/// gives them memory and values, so a model of any size is cheap to construct.
class Layer : public torch::nn::Module {
 public:
  /// The initialiser of one of this layer's own parameters, if it was declared.
  std::optional<Initializer> initializer(const std::string& name) const;

  /// Whether the layer talks to other ranks, so that all must run it, with samples or without.
  virtual bool joins_ranks() const { return false; }

 protected:
  at::Tensor declare(const std::string& name, at::IntArrayRef shape, Initializer initializer);

 private:
  std::map<std::string, Initializer> initializers_;
};

struct Parameter {
  std::string name;
  at::Tensor tensor;
  std::optional<Initializer> initializer;  ///< Empty if the tensor already has its values.
};

/// The parameters of any module and those inside it, with `prefix` before their names.
std::vector<Parameter> parameters_of(const torch::nn::Module& module, const std::string& prefix = "");

/// Whether any layer in the module does.
bool joins_ranks(const torch::nn::Module& module);

}  // namespace stoker::nn

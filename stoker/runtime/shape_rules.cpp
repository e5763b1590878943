#include "stoker/runtime/shape_rules.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/ConvUtils.h>
#include <ATen/native/utils/ParamUtils.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/library.h>

#include <map>

#include "stoker/runtime/tensors.h"

namespace stoker {
namespace {

/// An operator's arguments, by their names in its schema.
class Arguments {
 public:
  Arguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> values) : schema_(schema), values_(values) {}

  const c10::IValue& operator[](const char* name) const {
    return values_[static_cast<size_t>(schema_.argumentIndexWithName(name).value_or(0))];
  }
  const at::Tensor& first() const { return values_.front().toTensor(); }

  /// Returns a new tensor like this argument, or an undefined one if the argument is absent.
  at::Tensor like(const char* name) const {
    const c10::IValue& value = (*this)[name];
    return value.isTensor() && value.toTensor().defined() ? at::empty_like(value.toTensor()) : at::Tensor();
  }
  /// Returns a new tensor for a norm's statistics, which are at least float32.
  at::Tensor statistics(int64_t count) const {
    return first().new_empty({count}, at::promote_types(first().scalar_type(), at::kFloat));
  }

 private:
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<c10::IValue> values_;
};

using Rule = Tensors (*)(const Arguments&);

Tensors like_first(const Arguments& a) { return {at::empty_like(a.first())}; }
Tensors in_place(const Arguments& a) { return {a.first()}; }

/// A convolution's output is channels-last, because Stoker's weights are.
Tensors convolved(const Arguments& a) {
  TORCH_CHECK(a.first().dim() == 4 && !a["transposed"].toBool(), "only a plain 2D convolution has a shape rule");
  const auto pair = [&](const char* name) {
    return at::native::expand_param_if_needed(a[name].toIntVector(), name, 2);
  };
  const std::vector<int64_t> shape = at::native::conv_output_size(a.first().sizes(), a["weight"].toTensor().sizes(),
                                                                  pair("padding"), pair("stride"), pair("dilation"));
  return {at::empty(shape, a.first().options(), at::MemoryFormat::ChannelsLast)};
}

const std::map<std::string, Rule>& rules() {
  static const std::map<std::string, Rule> kRules{
      {"abs", like_first},
      {"flip", like_first},
      {"relu", like_first},
      {"relu_", in_place},
      {"masked_fill_.Scalar", in_place},
      {"native_dropout_backward", like_first},
      {"take", [](const Arguments& a) { return Tensors{a.first().new_empty(a["index"].toTensor().sizes())}; }},
      {"mm.dtype",
       [](const Arguments& a) {
         return Tensors{
             a.first().new_empty({a.first().size(0), a["mat2"].toTensor().size(1)}, a["out_dtype"].toScalarType())};
       }},
      {"index_select",
       [](const Arguments& a) {
         std::vector<int64_t> shape = a.first().sizes().vec();
         shape.at(static_cast<size_t>(a["dim"].toInt())) = a["index"].toTensor().numel();
         return Tensors{a.first().new_empty(shape)};
       }},
      {"embedding_dense_backward",
       [](const Arguments& a) { return Tensors{a.first().new_empty({a["num_weights"].toInt(), a.first().size(-1)})}; }},
      {"_adaptive_avg_pool2d",
       [](const Arguments& a) {
         const at::Tensor& x = a.first();
         const std::vector<int64_t> size = a["output_size"].toIntVector();
         return Tensors{at::empty({x.size(0), x.size(1), size[0], size[1]}, x.options(), x.suggest_memory_format())};
       }},
      {"_adaptive_avg_pool2d_backward", [](const Arguments& a) { return Tensors{a.like("self")}; }},
      {"convolution", convolved},
      {"convolution_backward",
       [](const Arguments& a) {
         const c10::List<bool> wanted = a["output_mask"].toBoolList();
         return Tensors{wanted[0] ? a.like("input") : at::Tensor(), a.like("weight"),
                        wanted[2] ? a.first().new_empty({a.first().size(1)}) : at::Tensor()};
       }},
      {"native_batch_norm",
       [](const Arguments& a) {
         return Tensors{a.like("input"), a.statistics(a.first().size(1)), a.statistics(a.first().size(1))};
       }},
      {"native_batch_norm_backward",
       [](const Arguments& a) { return Tensors{a.like("input"), a.like("weight"), a.like("weight")}; }},
      {"batch_norm_update_stats",
       [](const Arguments& a) { return Tensors{a.statistics(a.first().size(1)), a.statistics(a.first().size(1))}; }},
      {"native_layer_norm",
       [](const Arguments& a) {
         const int64_t rows = a.first().numel() / a.first().size(-1);
         return Tensors{a.like("input"), a.statistics(rows), a.statistics(rows)};
       }},
      {"native_layer_norm_backward",
       [](const Arguments& a) { return Tensors{a.like("input"), a.like("weight"), a.like("bias")}; }},
      {"native_group_norm",
       [](const Arguments& a) {
         const int64_t groups = a["N"].toInt() * a["group"].toInt();
         return Tensors{a.like("input"), a.statistics(groups), a.statistics(groups)};
       }},
      {"native_group_norm_backward",
       [](const Arguments& a) { return Tensors{a.like("input"), a.like("weight"), a.like("weight")}; }},
  };
  return kRules;
}

void apply_rule(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const std::string name = c10::toString(op.operator_name()).substr(std::strlen("aten::"));
  const Tensors results = rules().at(name)({schema, torch::jit::last(*stack, schema.arguments().size())});
  torch::jit::drop(*stack, schema.arguments().size());
  stack->insert(stack->end(), results.begin(), results.end());
}

}  // namespace

void register_shape_rules() {
  static const torch::Library kLibrary = [] {
    torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::Meta, __FILE__, __LINE__);
    for (const auto& [name, rule] : rules()) {
      const auto op = c10::Dispatcher::singleton().findSchema(torch::jit::parseName("aten::" + name));
      if (op && !op->hasKernelForDispatchKey(c10::DispatchKey::Meta))
        library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<apply_rule>());
    }
    return library;
  }();
}

}  // namespace stoker

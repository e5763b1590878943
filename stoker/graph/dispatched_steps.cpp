#include "stoker/graph/steps.h"
#include "stoker/kernels/op.h"
#include "stoker/kernels/precision.h"

namespace stoker::graph {
namespace {

/// Tells `stoker summary` about a product that LibTorch computes.
class UntunedProduct final : public kernels::Op {
 public:
  UntunedProduct(std::string_view name, int64_t flops) : Op(name), flops_(flops) {}

  at::Tensor forward(const Tensors& inputs, Tensors& /*saved*/) override { return inputs[0]; }
  Tensors backward(const at::Tensor& gradient, const Tensors& /*saved*/) override { return {gradient}; }
  int64_t flops(const Tensors& /*inputs*/) const override { return flops_; }
  bool is_tuned() const override { return false; }

 private:
  int64_t flops_;
};

void report_product(const Node& node, const torch::jit::Stack& arguments, const at::Tensor& result) {
  Tensors inputs;
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor()) inputs.push_back(argument.toTensor());
    if (argument.isTensorList()) std::ranges::copy(argument.toTensorVector(), std::back_inserter(inputs));
  }
  Scoped<kernels::OpObserver>::current().on_forward(
      UntunedProduct(node.name, count_flops(node.name, arguments, result)), inputs, result);
}

/// Stoker's kernels return channels-last images, which an exported `view` may not fit. If only the channels of such
/// images are regrouped, as in a channel shuffle, the copy stays channels-last.
at::Tensor reshape(const at::Tensor& x, const std::vector<int64_t>& shape) {
  const bool regroups_channels = x.dim() == 5 && shape.size() == 4 &&
                                 x.stride(4) > std::max(x.stride(1), x.stride(2)) && shape[0] == x.size(0) &&
                                 shape[2] == x.size(3) && shape[3] == x.size(4);
  if (!regroups_channels) return x.reshape(shape);
  return x.permute({0, 3, 4, 1, 2}).reshape({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}

/// Attention hides a score with the lowest number of the exported type, which may not fit the type that is used now.
void fit_into(at::ScalarType type, c10::IValue& number) {
  static const std::map<at::ScalarType, double> kLargest{{at::kHalf, std::numeric_limits<at::Half>::max()},
                                                         {at::kBFloat16, std::numeric_limits<at::BFloat16>::max()},
                                                         {at::kFloat, std::numeric_limits<float>::max()}};
  if (!number.isDouble() || !std::isfinite(number.toDouble()) || !kLargest.contains(type)) return;
  const double most = kLargest.at(type);
  number = std::clamp(number.toDouble(), -most, most);
}

void compute_number(const Node& node, Frame& frame) {
  const auto number = [&](size_t index) {
    return index < node.operands.size() ? frame.get(node.operands[index], c10::FloatType::get()).toDouble() : 0;
  };
  const double result = node.arithmetic->compute(number(0), number(1));
  const pt2::Value::Kind kind = (*frame.graph)[node.result()].kind;
  if (kind == pt2::Value::Kind::kInteger) {
    frame.set(node.result(), c10::Scalar(result).toLong());
  } else {
    frame.set(node.result(), kind == pt2::Value::Kind::kBool ? c10::IValue(result != 0) : c10::IValue(result));
  }
}

/// Returns the operator that computes into a new tensor what an in-place one of the same arguments does.
std::optional<c10::OperatorHandle> out_of_place(const Node& node, const c10::FunctionSchema& schema) {
  const auto op = c10::Dispatcher::singleton().findSchema({"aten::" + node.name, schema.overload_name()});
  const bool fits =
      op && op->hasTag(at::Tag::pointwise) && !op->schema().is_mutable() &&
      std::ranges::equal(op->schema().arguments(), schema.arguments(), {}, &c10::Argument::name, &c10::Argument::name);
  return fits ? op : std::nullopt;
}

/// Runs a node through the dispatcher.
class Dispatch {
 public:
  Dispatch(const Node& node, const Graph& graph, const c10::FunctionSchema& schema)
      : node_(node), is_in_place_(schema.is_mutable() && !node.writes) {
    if (const auto op = is_in_place_ ? out_of_place(node, schema) : std::nullopt) node_.op = op;
    const bool is_view = node.name == "view" || node.name == "_unsafe_view" || node.name == "reshape";
    reshapes_ = is_view && node.find("dtype") == nullptr;
    if (node.name == "view_as") node_.op = find_operator("torch.ops.aten.reshape_as.default");
    // A factory such as `zeros` would otherwise take LibTorch's defaults.
    const bool is_factory =
        std::ranges::none_of(node.inputs(), [&](ValueId id) { return graph[id].kind == pt2::Value::Kind::kTensor; });
    for (size_t i = 0; i < node.operands.size() && is_factory && !node.results.empty(); ++i) {
      const std::string& name = schema.arguments()[i].name();
      if (name == "device") node_.operands[i] = {Operand::Kind::kDevice};
      if (name == "dtype" && graph.dtype(node.result()) == graph.float_type)
        node_.operands[i] = {Operand::Kind::kFloatType};
    }
    // Without running statistics, a norm uses those of the batch in an evaluation too.
    if (node["running_mean"].is_value())
      mode_ = schema.argumentIndexWithName(node.name == "batch_norm" ? "training" : "use_input_stats");
  }

  void operator()(Frame& frame) const {
    const at::AutoGradMode gradients(at::GradMode::is_enabled() && node_.has_gradients);
    const c10::impl::ExcludeDispatchKeyGuard autocast(node_.allows_autocast ? c10::DispatchKeySet()
                                                                            : c10::autocast_dispatch_keyset);
    torch::jit::Stack arguments = arguments_of(node_, frame);
    if (mode_ && !frame.may_change(node_["running_mean"].value)) arguments[static_cast<size_t>(*mode_)] = false;
    if (!node_.allows_autocast) widen(arguments);
    for (c10::IValue& argument : arguments) fit_into(frame.options.dtype().toScalarType(), argument);
    if (node_.name == "masked_fill") fit_into(arguments[0].toTensor().scalar_type(), arguments[2]);

    torch::jit::Stack results;
    if (node_.writes && !frame.may_change(node_.operands[0].value)) {
      results = {arguments[0]};
    } else if (reshapes_) {
      results = {reshape(arguments[0].toTensor(), arguments[1].toIntVector())};
    } else if (is_in_place_) {
      const at::Tensor self = arguments[0].toTensor();
      if (node_.op && node_.op->schema().is_mutable()) arguments[0] = self.clone();
      results = {call(node_, std::move(arguments)).at(0).toTensor().to(self.scalar_type())};
    } else {
      results = call(node_, std::move(arguments));
    }
    // Uninitialised memory would make a run unrepeatable.
    if (node_.name.find("empty") != std::string::npos) results.at(0).toTensor().zero_();
    store(results, frame);
  }

 private:
  /// Under mixed precision, a region without autocast still gets half-precision inputs from the layers before it.
  void widen(torch::jit::Stack& arguments) const {
    for (c10::IValue& argument : arguments) {
      if (argument.isTensor() && argument.toTensor().is_floating_point() && !node_.writes &&
          Scoped<kernels::Policy>::current().half)
        argument = kernels::to_fp32(argument.toTensor());
    }
  }

  void store(const torch::jit::Stack& results, Frame& frame) const {
    size_t next = 0;
    const auto keep = [&](const c10::IValue& value) {
      if (const auto id = next < node_.results.size() ? node_.results[next] : std::nullopt) frame.set(*id, value);
      ++next;
    };
    for (const c10::IValue& result : results)
      result.isList() ? void(std::ranges::for_each(result.toListRef(), keep)) : keep(result);
    TORCH_CHECK(next == node_.results.size() || results.empty(), "it returned ", next, " tensors, and ",
                node_.results.size(), " when it was exported");
  }

  Node node_;
  bool is_in_place_;  // Whether the operator works in place, but nothing else needs to see the change.
  bool reshapes_;
  std::optional<int> mode_;  // The argument that says whether a norm updates its running statistics.
};

}  // namespace

torch::jit::Stack arguments_of(const Node& node, const Frame& frame) {
  torch::jit::Stack arguments;
  if (!node.op) return arguments;
  const auto& formals = node.op->schema().arguments();
  for (size_t i = 0; i < formals.size(); ++i) arguments.push_back(frame.get(node.operands[i], formals[i].type()));
  return arguments;
}

torch::jit::Stack call(const Node& node, torch::jit::Stack arguments) {
  const bool is_observed = Scoped<kernels::OpObserver>::current().on_forward && is_product(node.name);
  const torch::jit::Stack given = is_observed ? arguments : torch::jit::Stack();
  if (node.op) node.op->callBoxed(arguments);
  if (is_observed) report_product(node, given, arguments.at(0).toTensor());
  return arguments;
}

Step dispatched_step(const Node& node, const Graph& graph) {
  if (!node.op) return {{&node}, [&node](Frame& frame) { compute_number(node, frame); }};
  Step step{{&node}, Dispatch(node, graph, node.op->schema())};
  for (const ValueId input : node.inputs()) {
    if (graph.is_parameter({Operand::Kind::kValue, {}, input}) && graph[input].sizes.size() > 1 &&
        is_product(node.name))
      step.layer = {input};
  }
  return step;
}

}  // namespace stoker::graph

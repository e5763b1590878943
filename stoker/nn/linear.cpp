#include "stoker/nn/linear.h"

#include "stoker/base/error.h"
#include "stoker/nn/token_split.h"

namespace stoker::nn {
namespace {

/// One of the two matrices of a LoRA adapter.
class AdapterMatrix : public Layer {
 public:
  AdapterMatrix(at::IntArrayRef shape, Initializer initializer, const Slice& slice)
      : weight(declare("weight", shape, initializer, {Role::kDense}, slice)) {}

  Weight weight;
};

}  // namespace

Linear::Linear(const LinearOptions& options) : options_(options) {
  const Division& in = options.in;
  const int64_t outputs = options.parts * options.out.whole;
  if (in.is_divided() && options.out.is_divided())
    throw Error("Linear: the inputs or the outputs can be divided, but not both");
  const Initializer usual = Initializer::by_fan_in(in.whole);
  affine_.weight =
      declare("weight", {outputs, in.whole}, options.initializer.value_or(usual),
              {.role = Role::kDense, .is_only_multiplied = true}, in.is_divided() ? Slice{1, in.own} : output_slice());
  if (options.is_transposed) save_transposed("weight");
  if (!options.bias) return;
  affine_.bias =
      declare("bias", {outputs}, options.initializer ? Initializer::constant(0) : usual, {}, output_slice()).tensor();
}

void Linear::add_adapter(int64_t rank, double scale, DropoutSite dropout) {
  const Division& in = options_.in;
  const std::array a_shape{rank, in.whole};
  const std::array b_shape{options_.parts * options_.out.whole, rank};
  affine_.adapter = {add<AdapterMatrix>("lora_A", a_shape, Initializer::by_fan_in(in.whole), Slice{1, in.own})->weight,
                     add<AdapterMatrix>("lora_B", b_shape, Initializer::constant(0), output_slice())->weight, scale};
  adapter_dropout_ = std::move(dropout);
}

kernels::Affine Linear::affine_for(const at::Tensor& x, const ForwardContext& context, const at::Tensor& rows) const {
  if (!affine_.adapter || context.skips_adapters) return {affine_.weight, affine_.bias};
  kernels::LowRank adapter = *affine_.adapter;
  // Every rank has all of the matrix on the undivided side, and computes a part of its gradient.
  if (options_.out.is_divided()) adapter.a = kernels::copy_to_tensor_group(adapter.a.tensor(), options_.out.group);
  if (options_.in.is_divided()) adapter.b = kernels::copy_to_tensor_group(adapter.b.tensor(), options_.in.group);
  if (adapter_dropout_.rate > 0 && x.numel() > 0) {
    const SequenceLayout layout = context.sequences.offsets().defined()
                                      ? context.sequences
                                      : SequenceLayout::uniform(x.size(0), x.numel() / x.size(0) / x.size(-1));
    adapter.dropout =
        adapter_dropout_.mask(*this, context.with_sequences(layout), rows).from_column(options_.in.own.begin);
  }
  return {affine_.weight, affine_.bias, adapter};
}

at::Tensor Linear::forward(const at::Tensor& x, const ForwardContext& context, const at::Tensor& rows,
                           Activation activation) const {
  const TokenSplit split(context, rows);
  const at::Tensor input = split.to_column_parallel(x, options_.out.group);
  kernels::Affine affine = affine_for(input, context, split.rows_of_tensor_group());
  const Group& group = options_.in.group;
  if (group.size() == 1) return kernels::linear(input, {affine}, activation);

  // The sum over the ranks must contain the bias once, but every rank needs the bias's gradient.
  if (!group.is_leader() && affine.bias.defined()) affine.bias = affine.bias - affine.bias.detach();
  return kernels::activate(split.from_row_parallel(kernels::linear(input, {affine}), group), activation);
}

void Linear::store_together(const std::vector<std::shared_ptr<Linear>>& layers) {
  for (size_t i = 1; i < layers.size(); ++i) {
    const kernels::Affine& previous = layers[i - 1]->affine_;
    layers[i]->store_after("weight", previous.weight.tensor());
    if (layers[i]->affine_.bias.defined()) layers[i]->store_after("bias", previous.bias);
  }
}

at::Tensor Linear::fused(const at::Tensor& x, const std::vector<std::shared_ptr<Linear>>& layers,
                         const ForwardContext& context, const at::Tensor& rows) {
  const TokenSplit split(context, rows);
  const at::Tensor input = split.to_column_parallel(x, layers.at(0)->options_.out.group);
  std::vector<kernels::Affine> affines;
  for (const auto& layer : layers) {
    if (layer->options_.in.is_divided()) throw Error("Linear::fused: the layers' inputs must not be divided");
    affines.push_back(layer->affine_for(input, context, split.rows_of_tensor_group()));
  }
  return kernels::linear(input, affines);
}

}  // namespace stoker::nn

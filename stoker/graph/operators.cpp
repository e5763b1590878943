#include "stoker/graph/operators.h"

#include <cmath>
#include <map>
#include <set>

#include "stoker/base/text.h"

namespace stoker::graph {
namespace {

std::set<std::string> words_in(std::string_view text) {
  const std::vector<std::string> words = split(text, ' ');
  return {words.begin(), words.end()};
}

constexpr std::string_view kProducts =
    "addbmm addmm addmv baddbmm bilinear bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d "
    "convolution einsum gru gru_cell linear lstm lstm_cell matmul mm mv rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell "
    "scaled_dot_product_attention";

/// What is allowed besides the products and the operators that LibTorch tags as pointwise. Each name also stands for
/// its in-place form.
constexpr std::string_view kOthers =
    // Shapes and indices.
    "_unsafe_view alias atleast_1d atleast_2d atleast_3d broadcast_tensors broadcast_to cat channel_shuffle chunk "
    "col2im concat concatenate constant_pad_nd contiguous detach diag diag_embed diagonal embedding expand expand_as "
    "flatten flip fliplr flipud gather hstack im2col index index_add index_copy index_fill index_put index_select "
    "lift_fresh_copy mH mT masked_fill masked_scatter masked_select meshgrid moveaxis movedim narrow nonzero numpy_T "
    "one_hot pad permute pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d repeat repeat_interleave "
    "replication_pad1d replication_pad2d reshape reshape_as roll rot90 scatter scatter_add scatter_reduce select "
    "select_scatter slice slice_scatter split split_with_sizes squeeze stack swapaxes swapdims t take take_along_dim "
    "tensor_split tile transpose tril triu unbind unflatten unfold unsqueeze view view_as view_as_complex view_as_real "
    "vstack "
    // New tensors, copies and numbers.
    "_assert_async _assert_scalar _assert_tensor_metadata _to_copy arange clone complex copy empty empty_like eye fill "
    "full full_like imag item linspace new_empty new_full new_ones new_zeros ones ones_like polar real scalar_tensor "
    "sym_constrain_range sym_constrain_range_for_size sym_numel sym_size to type_as zero zeros zeros_like "
    // Elementwise functions that have no tag in some versions of LibTorch.
    "__and__ __iand__ __ior__ __ixor__ __or__ __xor__ absolute celu clamp clip divide elu floor_divide gelu glu "
    "greater greater_equal hardshrink hardsigmoid hardswish hardtanh isclose isfinite isin leaky_relu less less_equal "
    "log_sigmoid mish multiply negative not_equal prelu relu relu6 rsub selu silu softplus softshrink subtract "
    "threshold where "
    // Reductions, norms and linear algebra.
    "_log_softmax _softmax _weight_norm all amax amin any argmax argmin argsort batch_norm bucketize cdist "
    "cosine_similarity count_nonzero cross cummax cumprod cumsum diff dot fft_fft fft_fft2 fft_fftn fft_ifft "
    "fft_ifft2 fft_ifftn fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn group_norm instance_norm "
    "layer_norm linalg_cross linalg_norm linalg_vector_norm log_softmax logcumsumexp logsumexp max mean median min "
    "native_layer_norm norm outer pairwise_distance prod rms_norm searchsorted softmax sort std std_mean sum tensordot "
    "topk trace var var_mean "
    // Pools and resampling.
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d "
    "adaptive_max_pool3d affine_grid_generator avg_pool1d avg_pool2d avg_pool3d grid_sampler max_pool1d max_pool2d "
    "max_pool2d_with_indices max_pool3d max_unpool2d upsample_bicubic2d upsample_bilinear2d upsample_linear1d "
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d _upsample_bicubic2d_aa "
    "_upsample_bilinear2d_aa _upsample_nearest_exact2d "
    // Signals, and rarer forms of the above.
    "_conj aminmax conj embedding_bag fft_fftshift fft_ifftshift fill_diagonal hamming_window hann_window inner istft "
    "kron max_pool1d_with_indices nanmean nansum ravel reflection_pad3d replication_pad3d resolve_conj stft "
    "tril_indices triu_indices "
    // Losses.
    "ctc_loss "
    "binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy_loss "
    "hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss nll_loss_nd "
    "poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss "
    // Random numbers, which random_steps.cpp draws with Stoker's generator.
    "bernoulli dropout feature_dropout normal rand rand_like randn randn_like uniform";

bool is_listed(const std::string& name) {
  static const std::set<std::string> kNames = words_in(kOthers);
  return kNames.contains(name) || is_product(name);
}

/// Whether the operator writes to no argument but its first. That excludes the `out` overloads.
bool writes_only_to_self(const c10::FunctionSchema& schema) {
  return std::ranges::none_of(schema.arguments(), [&](const c10::Argument& argument) {
    return argument.alias_info() != nullptr && argument.alias_info()->isWrite() &&
           (&argument != &schema.arguments().front() || argument.type()->kind() != c10::TypeKind::TensorType);
  });
}

int64_t bits_of(double number) { return c10::Scalar(number).toLong(); }

/// Returns the product of the sizes of all distinct indices of an `einsum`.
int64_t einsum_products(const std::string& equation, const std::vector<at::Tensor>& operands) {
  std::map<int64_t, int64_t> sizes;
  const std::vector<std::string> terms = split(equation.substr(0, equation.find('-')), ',');
  for (size_t i = 0; i < std::min(terms.size(), operands.size()); ++i) {
    std::string letters = terms[i];
    std::erase(letters, ' ');
    const auto before = static_cast<int64_t>(std::min(letters.find('.'), letters.size()));
    std::erase(letters, '.');
    const int64_t unnamed = operands[i].dim() - std::ssize(letters);
    for (int64_t d = 0; d < operands[i].dim(); ++d) {
      const bool is_unnamed = d >= before && d < before + unnamed;
      int64_t& size =
          sizes[is_unnamed ? d - before - unnamed : letters.at(static_cast<size_t>(d < before ? d : d - unnamed))];
      size = std::max(size, operands[i].size(d));
    }
  }
  int64_t products = operands.size() > 1 ? 1 : 0;
  for (const auto& [index, size] : sizes) products *= size;
  return products;
}

}  // namespace

std::optional<c10::OperatorHandle> find_operator(const std::string& target) {
  const std::vector<std::string> parts = split(target, '.');
  if (parts.size() != 5 || !target.starts_with("torch.ops.aten.")) return std::nullopt;
  const std::string& name = parts[3];
  const auto op = c10::Dispatcher::singleton().findSchema({"aten::" + name, parts[4] == "default" ? "" : parts[4]});
  if (!op || !writes_only_to_self(op->schema())) return std::nullopt;
  const std::string plain = name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
  const auto is_pointwise = [](const std::optional<c10::OperatorHandle>& any) {
    return any && any->hasTag(at::Tag::pointwise) && !any->hasTag(at::Tag::nondeterministic_seeded);
  };
  const bool is_allowed =
      is_listed(name) || is_listed(plain) || is_pointwise(op) ||
      is_pointwise(c10::Dispatcher::singleton().findSchema({"aten::" + plain, op->schema().overload_name()}));
  return is_allowed ? op : std::nullopt;
}

const Arithmetic* find_arithmetic(const std::string& target) {
  static const std::map<std::string, Arithmetic> kFunctions{
      {"_operator.add", {2, [](double a, double b) { return a + b; }}},
      {"_operator.sub", {2, [](double a, double b) { return a - b; }}},
      {"_operator.mul", {2, [](double a, double b) { return a * b; }}},
      {"_operator.truediv", {2, [](double a, double b) { return a / b; }}},
      {"_operator.floordiv", {2, [](double a, double b) { return std::floor(a / b); }}},
      {"_operator.mod", {2, [](double a, double b) { return a - b * std::floor(a / b); }}},
      {"_operator.pow", {2, [](double a, double b) { return std::pow(a, b); }}},
      {"_operator.eq", {2, [](double a, double b) { return a == b ? 1.0 : 0.0; }}},
      {"_operator.ne", {2, [](double a, double b) { return a != b ? 1.0 : 0.0; }}},
      {"_operator.lt", {2, [](double a, double b) { return a < b ? 1.0 : 0.0; }}},
      {"_operator.le", {2, [](double a, double b) { return a <= b ? 1.0 : 0.0; }}},
      {"_operator.gt", {2, [](double a, double b) { return a > b ? 1.0 : 0.0; }}},
      {"_operator.ge", {2, [](double a, double b) { return a >= b ? 1.0 : 0.0; }}},
      {"_operator.and_", {2, [](double a, double b) { return static_cast<double>(bits_of(a) & bits_of(b)); }}},
      {"_operator.or_", {2, [](double a, double b) { return static_cast<double>(bits_of(a) | bits_of(b)); }}},
      {"_operator.neg", {1, [](double a, double /*b*/) { return -a; }}},
      {"_operator.pos", {1, [](double a, double /*b*/) { return a; }}},
      {"math.trunc", {1, [](double a, double /*b*/) { return std::trunc(a); }}},
      {"torch.sym_int", {1, [](double a, double /*b*/) { return std::trunc(a); }}},
      {"torch.sym_float", {1, [](double a, double /*b*/) { return a; }}},
      {"torch.sym_not", {1, [](double a, double /*b*/) { return a == 0 ? 1.0 : 0.0; }}},
      {"torch._sym_sqrt", {1, [](double a, double /*b*/) { return std::sqrt(a); }}},
      {"torch.sym_max", {2, [](double a, double b) { return std::max(a, b); }}},
      {"torch.sym_min", {2, [](double a, double b) { return std::min(a, b); }}}};
  const auto found = kFunctions.find(target);
  return found == kFunctions.end() ? nullptr : &found->second;
}

bool is_product(const std::string& name) {
  static const std::set<std::string> kNames = words_in(kProducts);
  return kNames.contains(name);
}

int64_t count_flops(const std::string& name, std::span<const c10::IValue> arguments, const at::Tensor& result) {
  const auto tensor = [&](size_t index) { return arguments[index].toTensor(); };
  const auto per_row = [](const at::Tensor& x) { return x.numel() / std::max<int64_t>(1, x.size(0)); };
  if (name == "einsum") return 2 * einsum_products(arguments[0].toStringRef(), arguments[1].toTensorVector());
  if (name == "scaled_dot_product_attention") return 2 * (tensor(0).numel() + result.numel()) * tensor(1).size(-2);
  if (name == "bilinear") return 2 * result.numel() * per_row(tensor(2));
  if (name.starts_with("conv"))
    return 2 * (name.starts_with("conv_transpose") ? tensor(0) : result).numel() * per_row(tensor(1));
  if (name.ends_with("_cell")) return 2 * tensor(0).size(0) * (tensor(2).numel() + tensor(3).numel());
  if (name == "lstm" || name == "gru" || name.starts_with("rnn")) {
    int64_t weights = 0;
    for (const at::Tensor& weight : arguments[arguments[3].isList() ? 3 : 2].toTensorVector())
      weights += weight.dim() == 2 ? weight.numel() : 0;
    return 2 * tensor(0).numel() / std::max<int64_t>(1, tensor(0).size(-1)) * weights;
  }
  return 2 * result.numel() * tensor(name.find("add") == std::string::npos ? 0 : 1).size(-1);
}

}  // namespace stoker::graph

// Variable-length flash attention for the simulated GPU, from its formulas, with the demands of CUDA's kernel.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/SDPBackend.h>

#include <cmath>

#include "stoker/runtime/tensors.h"
#include "tests/support/simulated_gpu/internal.h"

namespace stoker::test::simulated_gpu {
namespace {

/// A call of the forward or the backward operator. They take their arguments by name, since LibTorch's versions differ
/// in the optional ones.
class FlashCall {
 public:
  /// One sequence, with its tensors as float32 [heads, tokens, size].
  struct Sequence {
    Range queries;
    Range keys;
    at::Tensor q, k, v;
    at::Tensor p;     ///< The probabilities.
    at::Tensor kept;  ///< Dropout's factor for each of them.
  };

  FlashCall(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    const std::vector<c10::Argument>& declared = op.schema().arguments();
    for (size_t i = 0; const c10::IValue& value : torch::jit::pop(stack, declared.size()))
      arguments_[declared[i++].name()] = value;
    for (const char* name : {"query", "key", "value"}) {
      const at::Tensor x = tensor(name);
      TORCH_CHECK(at::isReducedFloatingType(x.scalar_type()) && x.dim() == 3 && x.stride(2) == 1 && x.size(2) % 8 == 0,
                  "flash attention needs half precision, and contiguous heads whose size is a multiple of 8");
    }
    note([&](Counts& counts) {
      ++counts.calls;
      ++counts.calls_by_name[op.schema().name().substr(std::strlen("aten::"))];
    });
  }

  at::Tensor tensor(const char* name) const {
    const at::Tensor& value = arguments_.at(name).toTensor();
    TORCH_CHECK(value.device().type() == kType, name, " must be on the GPU");
    return host_view(value);
  }
  double scale() const { return 1 / std::sqrt(tensor("query").size(2)); }
  /// Returns the number of query heads that share a key head.
  int64_t group() const { return tensor("query").size(1) / tensor("key").size(1); }
  static at::Tensor heads_of(const at::Tensor& x, Range rows) { return slice(x, rows).transpose(0, 1); }

  void for_each_sequence(uint64_t seed, const std::function<void(const Sequence&)>& visit) const {
    const at::Generator generator = at::detail::createCPUGenerator(seed);
    const double rate = arguments_.at("dropout_p").toDouble();
    for (int64_t i = 0; i + 1 < tensor("cum_seq_q").numel(); ++i) {
      Sequence s{rows_of("cum_seq_q", "max_q", i), rows_of("cum_seq_k", "max_k", i)};
      s.q = heads_of(tensor("query"), s.queries).to(at::kFloat);
      s.k = heads_of(tensor("key"), s.keys).to(at::kFloat).repeat_interleave(group(), 0);
      s.v = heads_of(tensor("value"), s.keys).to(at::kFloat).repeat_interleave(group(), 0);
      const at::Tensor scores = at::matmul(s.q, s.k.mT()) * scale();
      if (arguments_.at("is_causal").toBool())
        scores.add_(at::full_like(scores, -HUGE_VAL).triu(1 + s.keys.size() - s.queries.size()));
      if (const c10::IValue& reach = arguments_.at("window_size_left"); !reach.isNone())
        scores.add_(at::full_like(scores, -HUGE_VAL).tril(s.keys.size() - s.queries.size() - reach.toInt() - 1));
      s.p = scores.softmax(2);
      s.kept = at::rand(s.p.sizes(), generator).ge(rate) / (1 - rate);
      visit(s);
    }
  }

 private:
  Range rows_of(const char* offsets, const char* longest, int64_t sequence) const {
    const at::Tensor all = tensor(offsets);
    const Range rows{all.data_ptr<int32_t>()[sequence], all.data_ptr<int32_t>()[sequence + 1]};
    TORCH_CHECK(rows.size() <= arguments_.at(longest).toInt(), "a sequence is longer than ", longest);
    return rows;
  }

  std::map<std::string, c10::IValue> arguments_;
};

void flash_forward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const FlashCall call(op, *stack);
  const at::Tensor seed = at::empty({2}, at::kLong).random_();
  const at::Tensor output = at::empty(call.tensor("query").sizes(), call.tensor("query").options());
  call.for_each_sequence(seed[0].item<int64_t>(), [&](const FlashCall::Sequence& s) {
    FlashCall::heads_of(output, s.queries).copy_(at::matmul(s.p * s.kept, s.v));
  });
  const at::Tensor log_sums = at::empty({output.size(1), output.size(0)});
  for (const at::Tensor& result : {output, log_sums, seed, at::empty({}), at::empty({0})})
    stack->emplace_back(device_copy(result));
}

void flash_backward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const FlashCall call(op, *stack);
  const at::Context& context = at::globalContext();
  TORCH_CHECK(context.deterministicAlgorithms() && !context.deterministicAlgorithmsWarnOnly(),
              "outside LibTorch's strict mode, flash attention's backward pass is not deterministic");
  Tensors gradients;
  for (const char* name : {"query", "key", "value"})
    gradients.push_back(at::empty(call.tensor(name).sizes(), call.tensor(name).options()));
  call.for_each_sequence(call.tensor("rng_state")[0].item<int64_t>(), [&](const FlashCall::Sequence& s) {
    const at::Tensor dy = FlashCall::heads_of(call.tensor("grad_out"), s.queries).to(at::kFloat);
    const at::Tensor dp = at::matmul(dy, s.v.mT()) * s.kept;
    const at::Tensor dscores = s.p * (dp - (dp * s.p).sum(2, /*keepdim=*/true)) * call.scale();
    FlashCall::heads_of(gradients[0], s.queries).copy_(at::matmul(dscores, s.k));
    const auto by_key_head = [&](const at::Tensor& x) { return x.unflatten(0, {-1, call.group()}).sum(1); };
    FlashCall::heads_of(gradients[1], s.keys).copy_(by_key_head(at::matmul(dscores.mT(), s.q)));
    FlashCall::heads_of(gradients[2], s.keys).copy_(by_key_head(at::matmul((s.p * s.kept).mT(), dy)));
  });
  for (const at::Tensor& gradient : gradients) stack->emplace_back(device_copy(gradient));
}

void choose_attention(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::Tensor query = torch::jit::pop(*stack, op.schema().arguments().size()).front().toTensor();
  const bool is_half = at::isReducedFloatingType(query.scalar_type());
  stack->emplace_back(static_cast<int64_t>(is_half ? at::SDPBackend::flash_attention : at::SDPBackend::math));
}

}  // namespace

void register_flash_attention() {
  static torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  library.impl("_flash_attention_forward", torch::CppFunction::makeFromBoxedFunction<flash_forward>());
  library.impl("_flash_attention_backward", torch::CppFunction::makeFromBoxedFunction<flash_backward>());
  library.impl("_fused_sdp_choice", torch::CppFunction::makeFromBoxedFunction<choose_attention>());
}

}  // namespace stoker::test::simulated_gpu

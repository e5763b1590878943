#include "stoker/engine/engine_options.h"

#include <cmath>

#include "stoker/base/text.h"

namespace stoker {
namespace {

int64_t read_count(const Source& source, std::string_view expected) {
  const double number = parse_number(source.value.text).value_or(0.5);
  if (number != std::floor(number) || std::abs(number) > 1e15) detail::fail_expected(source, expected);
  return static_cast<int64_t>(number);
}

}  // namespace

void Codec<MicroBatchSize>::read(const Source& source, const Registry& /*registry*/, MicroBatchSize& target) {
  target = {.is_auto = lowercase(source.value.text) == "auto"};
  if (!target.is_auto) target.samples = read_count(source, expected());
}

Value Codec<MicroBatchSize>::write(const MicroBatchSize& size, Selection selection) {
  return size.is_auto ? Value::scalar("auto") : Codec<std::optional<int64_t>>::write(size.samples, selection);
}

void Codec<Recomputation>::read(const Source& source, const Registry& /*registry*/, Recomputation& target) {
  const std::string word = lowercase(source.value.text);
  if (word == "all" || word == "true" || word == "on") {
    target.every = 1;
  } else if (word == "off" || word == "false" || word == "none") {
    target.every = 0;
  } else {
    target.every = read_count(source, expected());
  }
}

Value Codec<Recomputation>::write(const Recomputation& recomputation, Selection /*selection*/) {
  if (recomputation.every == 0) return Value::scalar("off");
  return Value::scalar(recomputation.every == 1 ? "all" : std::to_string(recomputation.every));
}

void EngineOptions::describe(Fields& fields) {
  fields
      .add("micro_batch_size", micro_batch_size,
           "Samples in one forward pass on one rank; by default its whole share, and with auto the most that fit")
      .at_least(1)
      .may_change();
  fields.add("clip_norm", clip_norm, "Scale the gradient down to at most this L2 norm").or_word("none").above(0);
  fields.add("ema", ema, "Evaluate and save a moving average of the weights, which keeps this share at each update")
      .or_word("none")
      .above(0)
      .below(1);
  fields.add("precision", precision, "bf16 and fp16 keep fp32 master weights; fp64 is for checking results");
  fields.add("fp32_norms", fp32_norms, "Under bf16 or fp16, keep the norms' gains and biases in fp32");
  fields.add("loss_scale", loss_scale, "auto is dynamic for fp16, and none otherwise").or_word("auto");
  fields.add("recompute", recompute, "Run blocks again in the backward pass, instead of keeping their activations")
      .at_least(0)
      .may_change();
  fields.add("memory_limit", memory_limit, "For tensors, on each rank; auto is what the device or container has")
      .or_word("auto")
      .may_change();
  fields.add("kernels", kernels, "Stoker's CPU kernels, or LibTorch's own").may_change();
  fields.add("winograd", winograd, "Faster 3×3 convolutions on a CPU, with a few times the rounding error")
      .may_change();
  fields.add("device", device, "auto takes a GPU for each rank if there is any").may_change();
  fields.add("threads", threads, "For computing, on each rank; auto divides the cores among a host's ranks")
      .or_word("auto")
      .at_least(1)
      .at_most(1024)
      .may_change();
}

std::optional<at::ScalarType> EngineOptions::half_type() const {
  if (precision == Precision::kBf16) return at::kBFloat16;
  return precision == Precision::kFp16 ? std::optional(at::kHalf) : std::nullopt;
}

LossScaleOptions EngineOptions::scaling() const {
  return loss_scale.value_or(LossScaleOptions{precision == Precision::kFp16 ? Scaling::kDynamic : Scaling::kNone});
}

}  // namespace stoker

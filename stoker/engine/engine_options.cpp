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
           "The number of samples in one forward pass on one rank. By default it is the rank's whole share of the "
           "batch, and auto takes the most that fit in memory")
      .at_least(1)
      .may_change();
  fields.add("clip_norm", clip_norm, "Scale the gradient down to at most this L2 norm. none turns clipping off")
      .or_word("none")
      .above(0);
  fields
      .add("ema", ema,
           "Evaluate and save an exponential moving average of the weights, with this decay, such as 0.999. none turns "
           "it off")
      .or_word("none")
      .above(0)
      .below(1);
  fields.add(
      "precision", precision,
      "The type of activations and matrix products. bf16 and fp16 keep fp32 master weights. int16 rounds only the "
      "operands of a CPU's products. fastest picks bf16, int16 or fp32 for the device. fp64 is for checking results");
  fields.add("fp32_norms", fp32_norms, "Under bf16 or fp16, keep the norms' gains and biases in fp32");
  fields
      .add("loss_scale", loss_scale,
           "Multiplies the loss so that small fp16 gradients do not underflow. auto is dynamic for fp16, and none "
           "otherwise")
      .or_word("auto");
  fields
      .add("recompute", recompute,
           "Save memory by running blocks again in the backward pass instead of keeping their activations")
      .at_least(0)
      .may_change();
  fields
      .add("memory_limit", memory_limit,
           "The memory that tensors may take on each rank. auto is what the device or the container has")
      .or_word("auto")
      .may_change();
  fields
      .add("kernels", kernels, "tuned uses the fastest kernels for the device, and aten uses the plain reference ones")
      .may_change();
  fields
      .add(
          "winograd", winograd,
          "Use Winograd's method for 3×3 convolutions on a CPU, which is faster but has a few times the rounding error")
      .may_change();
  fields
      .add("device", device,
           "The device to train on. auto takes a GPU for each rank if there is one, and the CPU otherwise")
      .may_change();
  fields
      .add("tf32", gpu.tf32,
           "On a GPU, round the inputs of fp32 matrix products and convolutions to 10 bits, which is several times "
           "faster")
      .may_change();
  fields
      .add("cudnn_benchmark", gpu.cudnn_benchmark,
           "On a GPU, time cuDNN's algorithms for each shape and keep the fastest. A resumed run may then round "
           "differently")
      .may_change();
  fields
      .add("threads", threads,
           "The number of compute threads on each rank. auto divides a machine's cores among its ranks")
      .or_word("auto")
      .at_least(1)
      .at_most(1024)
      .may_change();
}

Precision EngineOptions::resolved_precision() const {
  if (precision == Precision::kInt16 && device.is_gpu())
    throw OptionError("train.precision",
                      "is int16, which only a CPU has; set it to fastest or bf16, or set train.device=cpu");
  // The reference kernels have no integer products.
  if (precision == Precision::kInt16 && kernels == kernels::Backend::kAten) return Precision::kFp32;
  if (precision != Precision::kFastest) return precision;
  if (device.is_gpu()) return gpus_have_bf16() ? Precision::kBf16 : Precision::kFp32;
  kernels::follow_instruction_limit();
  if (kernels::has_matrix_instructions()) return Precision::kBf16;
  // Other bf16 instructions multiply no faster than VNNI, which those CPUs have too, and which rounds less.
  return kernels == kernels::Backend::kTuned && kernels::has_fast_int16() ? Precision::kInt16 : Precision::kFp32;
}

std::optional<at::ScalarType> EngineOptions::half_type() const {
  if (resolved_precision() == Precision::kBf16) return at::kBFloat16;
  return precision == Precision::kFp16 ? std::optional(at::kHalf) : std::nullopt;
}

LossScaleOptions EngineOptions::scaling() const {
  return loss_scale.value_or(LossScaleOptions{precision == Precision::kFp16 ? Scaling::kDynamic : Scaling::kNone});
}

}  // namespace stoker

#include "stoker/inference/gguf_export.h"

#include <algorithm>
#include <set>

#include "stoker/base/error.h"
#include "stoker/formats/half.h"
#include "stoker/inference/gguf_layout.h"
#include "stoker/text/gguf_vocabulary.h"

namespace stoker {
namespace {

/// Returns the entry from which `tensor` comes, after checking its type and shape.
const TensorEntry& find_gguf_source(const TensorReader& weights, const GgufLayout::Tensor& tensor) {
  const std::string place = weights.path().string();
  const TensorEntry* entry = weights.find(tensor.source);
  // The original GPT-2 files have no prefix.
  if (entry == nullptr && tensor.source.starts_with("transformer."))
    entry = weights.find(tensor.source.substr(tensor.source.find('.') + 1));
  if (entry == nullptr)
    throw InputError("{} has no tensor {}; check that config.json belongs to these weights", place, tensor.source);
  if (entry->dtype != "F32" && entry->dtype != "F16" && entry->dtype != "BF16")
    throw InputError("{}: {} has the type {}; convert the weights to F32, F16 or BF16", place, entry->name,
                     entry->dtype);
  std::vector<int64_t> shape = tensor.shape;
  if (tensor.is_transposed) std::ranges::reverse(shape);
  if (entry->shape != shape) {
    throw InputError("{}: {} must have the shape {}; got {}. Check that config.json belongs to these weights", place,
                     entry->name, shape, entry->shape);
  }
  return *entry;
}

/// Throws if `weights` has a parameter that the file would lack. A tied head and constant buffers may be left out.
void check_gguf_is_complete(const TensorReader& weights, const std::set<std::string>& used) {
  for (const TensorEntry& entry : weights.entries()) {
    const std::string& name = entry.name;
    if (used.contains(name) || name == "lm_head.weight" || name.ends_with(".attn.bias") ||
        name.ends_with(".attn.masked_bias") || name.ends_with(".rotary_emb.inv_freq"))
      continue;
    throw InputError("{}: llama.cpp has no place for the tensor {} in this model; export it as safetensors instead",
                     weights.path().string(), name);
  }
}

std::vector<float> read_as_floats(const TensorReader& weights, const TensorEntry& entry) {
  std::vector<float> values(entry.byte_size() / entry.element_size());
  const auto read_into = [&](auto& numbers) {
    weights.read(entry, {reinterpret_cast<char*>(numbers.data()), static_cast<size_t>(entry.byte_size())});
  };
  if (entry.dtype == "F32") {
    read_into(values);
  } else {
    std::vector<uint16_t> halves(values.size());
    read_into(halves);
    std::ranges::transform(halves, values.begin(), entry.dtype == "F16" ? from_float16_bits : from_bfloat16_bits);
  }
  return values;
}

/// Puts the values of a source tensor in the order that `tensor` has in the file.
std::vector<float> arranged_for_gguf(std::vector<float> source, const GgufLayout::Tensor& tensor) {
  const int64_t head = tensor.interleaved_head;
  if (!tensor.is_transposed && head == 0) return source;
  const int64_t rows = tensor.shape.front();
  const int64_t columns = std::ssize(source) / rows;
  std::vector<float> values(source.size());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t from = head == 0 ? row : row / head * head + row % 2 * (head / 2) + row % head / 2;
    for (int64_t column = 0; column < columns; ++column)
      values[row * columns + column] = source[tensor.is_transposed ? column * rows + from : from * columns + column];
  }
  return values;
}

GgufType gguf_type_of(const GgufLayout::Tensor& tensor, GgufType wanted) {
  if (tensor.stays_f32) return GgufType::kF32;
  return wanted == GgufType::kQ8_0 && tensor.shape.back() % kGgufBlockSize != 0 ? GgufType::kF16 : wanted;
}

}  // namespace

void write_gguf(const Json& config, const TensorReader& weights, const Bpe& tokenizer, GgufType type,
                const fs::path& file) {
  const GgufLayout layout = GgufLayout::of(config);
  std::vector<GgufTensor> tensors;
  std::set<std::string> used;
  for (const GgufLayout::Tensor& tensor : layout.tensors) {
    const TensorEntry& entry = find_gguf_source(weights, tensor);
    used.insert(entry.name);
    tensors.push_back({tensor.name, tensor.shape, gguf_type_of(tensor, type),
                       [&] { return arranged_for_gguf(read_as_floats(weights, entry), tensor); }});
  }
  check_gguf_is_complete(weights, used);
  if (const std::vector<float>& divisors = layout.rope_divisors; !divisors.empty())
    tensors.push_back({"rope_freqs.weight", {std::ssize(divisors)}, GgufType::kF32, [&] { return divisors; }});

  // llama.cpp numbers the main type of a file differently from the types of tensors.
  static const std::map<GgufType, uint32_t> kFileTypes{
      {GgufType::kF32, 0}, {GgufType::kF16, 1}, {GgufType::kQ8_0, 7}, {GgufType::kBf16, 32}};
  GgufMetadata metadata = gguf_vocabulary(tokenizer, layout.vocabulary_size);
  metadata.insert(layout.metadata.begin(), layout.metadata.end());
  metadata["general.file_type"] = kFileTypes.at(type);
  metadata["general.quantization_version"] = uint32_t{2};
  write_gguf_file(metadata, tensors, file);
}

}  // namespace stoker

#pragma once

#include <set>

#include "stoker/data/images/image.h"
#include "stoker/formats/onnx.h"
#include "stoker/kernels/window.h"
#include "stoker/nn/norm.h"
#include "stoker/nn/transformer/block.h"

namespace stoker {

/// Adds the layers of a model in evaluation mode to an ONNX graph. A layer is named by its path in the state dict, such
/// as `layer1.0.conv1`, and has a bias if the state dict has one. Text is [batch, length, H], and images are [batch, C,
/// H, W].
class OnnxBuilder : public OnnxGraph {
 public:
  explicit OnnxBuilder(LazyStateDict state) : state_(std::move(state)) {}

  /// Declares the input `pixel_values`.
  std::string image_input(const ImageSchema& images);
  /// Declares the output `logits` [batch, classes].
  void image_output(const std::string& logits, const ImageSchema& images);

  /// Returns the tensor of the state dict that has this name.
  std::string weight(const std::string& name);
  std::string constant(const at::Tensor& values);
  std::string number(double value) { return constant(at::full({}, value, at::kFloat)); }
  std::string integer(int64_t value) { return constant(at::full({}, value, at::kLong)); }
  std::string integers(at::IntArrayRef values) { return constant(at::tensor(values, at::kLong)); }
  /// Returns `x` in this shape, in which 0 keeps a size and -1 takes the rest.
  std::string reshape(const std::string& x, at::IntArrayRef shape) { return op("Reshape", {x, integers(shape)}); }
  /// Returns [batch, H] with the first token of each sequence.
  std::string first_token(const std::string& x) { return op("Gather", {x, integer(0)}, {{"axis", 1}}); }

  std::string linear(const std::string& x, const std::string& layer);
  std::string layer_norm(const std::string& x, const std::string& layer, double epsilon);
  std::string gelu(const std::string& x);
  /// Returns the self-attention and the MLP, with GELU, of a block whose names follow `prefix`. `mask` is empty, or is
  /// added to the attention scores [batch, heads, length, length].
  std::string transformer_block(std::string x, const std::string& prefix, const nn::TransformerBlockOptions& block,
                                const std::string& mask = "");

  std::string convolution(const std::string& x, const std::string& layer, kernels::Window window);
  /// Returns a batch norm or a group norm.
  std::string image_norm(const std::string& x, const std::string& layer, const nn::NormOptions& options);
  std::string max_pool(const std::string& x, kernels::Window window);

 private:
  std::string attention(const std::string& x, const std::string& prefix, const nn::AttentionOptions& options,
                        const std::string& mask);
  /// Returns [length, length, size] with the row of a table of relative positions for each query and key.
  std::string relative_positions(const std::string& x, const std::string& table, int64_t reach);

  LazyStateDict state_;
  std::set<std::string> added_;
};

}  // namespace stoker

#pragma once

#include <functional>
#include <memory>

#include "stoker/models/decoding.h"
#include "stoker/models/transformer.h"
#include "stoker/nn/sequence.h"
#include "stoker/nn/split_layers.h"

/// The parts of the encoder-decoder. Each takes options that are complete, the ranks that it is divided among, and a
/// name for its dropout.
namespace stoker::transformer {

/// Packed sequences; see `kernels/sequence_ops.h`.
struct Sequences {
  at::Tensor rows;
  at::Tensor offsets;
};

std::shared_ptr<nn::LayerNorm> make_norm(const TransformerOptions& options);

/// Tokens to rows: the table's, times √hidden, plus sinusoids of their positions.
class TokenEmbedding : public nn::SplitEmbedding {
 public:
  TokenEmbedding(const TransformerOptions& options, const Group& tensor, int64_t tokens);

  at::Tensor embed(const Sequences& ids, const std::string& name);
  /// For tokens that all stand at one position, in evaluation.
  at::Tensor embed_at(const at::Tensor& ids, int64_t position);

 private:
  at::Tensor embed(const at::Tensor& ids, const at::Tensor& positions);

  double dropout_;
  at::Tensor sinusoids_;  // As many as have been needed.
};

class MultiHeadAttention : public nn::Layer {
 public:
  MultiHeadAttention(const TransformerOptions& options, const Group& tensor, const std::string& name);

  at::Tensor within(const Sequences& x, bool causal) const;
  /// `memory` is what `keys_and_values` gave.
  at::Tensor over(const Sequences& x, const Sequences& memory) const;
  at::Tensor keys_and_values(const at::Tensor& rows) const;

 private:
  nn::Heads heads_;
  std::shared_ptr<nn::ColumnLinear> query_, key_, value_;
  std::shared_ptr<nn::RowLinear> out_;
  nn::DropoutSite dropout_;
};

/// A layer of the encoder, or with attention over the source too, of the decoder.
class Layer : public nn::Layer {
 public:
  /// What a decoder's layer remembers between steps: keys and values.
  struct Cache {
    Sequences source;
    at::Tensor past;  ///< [hypotheses, steps, 2 × hidden]
  };

  Layer(const TransformerOptions& options, const Group& tensor, const std::string& name, bool in_decoder);

  at::Tensor encode(const Sequences& x) const;
  at::Tensor decode(const Sequences& x, const Sequences& source) const;

  Cache start(const Sequences& source) const;
  /// What `decode` gives for each hypothesis's latest token.
  at::Tensor advance(const at::Tensor& x, const Decoding::Step& step, Cache& cache) const;

 private:
  using Branch = std::function<at::Tensor(const at::Tensor&)>;

  /// `x + dropout(branch(x))`, with the norm before the branch or after the sum.
  at::Tensor residual(const Sequences& x, const nn::LayerNorm& norm, const char* site, const Branch& branch) const;
  at::Tensor attend_to_source(const Sequences& x, const Sequences& memory) const;
  at::Tensor feed_forward(const Sequences& x) const;

  std::string name_;
  TransformerOptions options_;
  std::shared_ptr<MultiHeadAttention> self_, cross_;
  std::shared_ptr<nn::LayerNorm> self_norm_, cross_norm_, final_norm_;
  std::shared_ptr<nn::ColumnLinear> widen_;
  std::shared_ptr<nn::RowLinear> narrow_;
};

}  // namespace stoker::transformer

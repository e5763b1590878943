#include "stoker/models/bert/onnx.h"

#include "stoker/models/onnx_builder.h"

namespace stoker::bert {
namespace {

std::string token_input(OnnxBuilder& graph, const char* name) {
  return graph.input(name, OnnxGraph::Type::kInt64, Json::array({"batch", "length"}));
}

std::string embed(const Structure& structure, const TextSchema& text, const std::string& ids, const std::string& mask,
                  OnnxBuilder& graph) {
  const auto look_up = [&](const char* table, const std::string& rows) {
    return graph.op("Gather",
                    {graph.weight(structure.path_of(fmt::format("embeddings.{}_embeddings.weight", table))), rows});
  };
  std::string x = look_up("word", ids);
  if (!structure.is_distilled()) {
    const bool takes_types = text.tokenizer->has_token_types();
    x = graph.op("Add",
                 {x, look_up("token_type", takes_types ? token_input(graph, "token_type_ids") : graph.integer(0))});
  }
  if (structure.options.positions == Positions::kAbsolute) {
    const std::string earlier_tokens = graph.op("CumSum", {mask, graph.integer(1)}, {{"exclusive", 1}});
    const std::string rows = graph.op("Add", {earlier_tokens, graph.integer(structure.first_position)});
    x = graph.op("Add", {x, look_up("position", graph.op("Mul", {rows, mask}))});
  }
  return graph.layer_norm(x, structure.path_of("embeddings.LayerNorm"), structure.options.norm_epsilon);
}

/// `shares` [batch, length] is 1 for a token and 0 for padding.
std::string pool(const Structure& structure, const std::string& x, const std::string& shares, OnnxBuilder& graph) {
  if (structure.options.pooling == Pooling::kCls) return graph.first_token(x);
  const std::string weights = graph.op("Unsqueeze", {shares, graph.integers({2})});
  const auto sum = [&](const std::string& values) {
    return graph.op("ReduceSum", {values, graph.integers({1})}, {{"keepdims", 0}});
  };
  return graph.op("Div", {sum(graph.op("Mul", {x, weights})), sum(weights)});
}

void add_outputs(const Structure& structure, const TextSchema& text, const std::string& x, const std::string& shares,
                 OnnxBuilder& graph) {
  const BertOptions& options = structure.options;
  const auto pooled = [&] {
    return graph.op(structure.is_distilled() ? "Relu" : "Tanh", {graph.linear(graph.first_token(x), structure.pooler)});
  };
  if (text.is_for_pretraining()) {
    const std::string hidden = graph.layer_norm(graph.gelu(graph.linear(x, "cls.predictions.transform.dense")),
                                                "cls.predictions.transform.LayerNorm", options.norm_epsilon);
    const std::string table =
        graph.op("Transpose", {graph.weight(structure.path_of("embeddings.word_embeddings.weight"))});
    graph.output(graph.op("Add", {graph.op("MatMul", {hidden, table}), graph.weight("cls.predictions.bias")}),
                 "prediction_logits", {"batch", "length", options.vocab_size.value_or(text.tokenizer->size())});
    graph.output(graph.linear(pooled(), "cls.seq_relationship"), "seq_relationship_logits", Json::array({"batch", 2}));
  } else if (text.target == Target::kEmbedding) {
    const std::string vectors = pool(structure, x, shares, graph);
    graph.output(options.normalize ? graph.op("LpNormalization", {vectors}) : vectors, "sentence_embedding",
                 Json::array({"batch", structure.hidden()}));
  } else if (text.target == Target::kTags) {
    graph.output(graph.linear(x, structure.classifier), "logits", {"batch", "length", text.classes.size()});
  } else {
    graph.output(graph.linear(pooled(), structure.classifier), "logits", Json::array({"batch", text.classes.size()}));
  }
}

}  // namespace

void build_graph(const Structure& structure, const TextSchema& text, OnnxBuilder& graph) {
  const std::string ids = token_input(graph, "input_ids");
  const std::string mask = token_input(graph, "attention_mask");
  const std::string shares = graph.op("Cast", {mask}, {{"to", OnnxGraph::Type::kFloat}});
  const std::string penalties =
      graph.reshape(graph.op("Mul", {graph.op("Sub", {graph.number(1), shares}), graph.number(-1e30)}), {0, 1, 1, -1});
  std::string x = embed(structure, text, ids, mask, graph);
  for (int64_t i = 0; i < structure.options.layers; ++i) {
    for (const nn::TransformerBlockOptions& block : structure.blocks(i, {}))
      x = graph.transformer_block(x, structure.layer_path(i), block, penalties);
  }
  add_outputs(structure, text, x, shares, graph);
}

}  // namespace stoker::bert

#include "stoker/models/language_model.h"

#include <unordered_map>

#include "stoker/data/text/sequence_batch.h"

namespace stoker::language_model {
namespace {

/// Gives one row to all tokens that have the same id and the same tokens before them. These rows are the nodes of a
/// prefix tree. The result is empty if it would save less than a twentieth of the rows.
std::optional<nn::SharedRows> share_prefixes(const PackedSequences& packed) {
  const auto ids = packed.ids.accessor<int64_t, 1>();
  const auto offsets = packed.offsets.accessor<int64_t, 1>();
  std::unordered_map<int64_t, int64_t> rows;  // The key is made of the previous token's row and the id.
  std::vector<int64_t> row_of_token;
  std::vector<int64_t> token_of_row;
  for (int64_t sequence = 0; sequence + 1 < offsets.size(0); ++sequence) {
    for (int64_t token = offsets[sequence]; token < offsets[sequence + 1]; ++token) {
      const int64_t previous = token == offsets[sequence] ? 0 : row_of_token.back() + 1;
      const auto [row, is_new] = rows.try_emplace(previous << 32 | ids[token], std::ssize(token_of_row));
      if (is_new) token_of_row.push_back(token);
      row_of_token.push_back(row->second);
    }
  }
  if (20 * token_of_row.size() >= 19 * row_of_token.size()) return std::nullopt;
  return nn::SharedRows{at::tensor(row_of_token), at::tensor(token_of_row)};
}

}  // namespace

int64_t Limits::check(const LanguageSchema& text) const {
  if (vocab_size && *vocab_size < text.tokenizer->size()) {
    throw OptionError("vocab_size",
                      "is {}, but the tokenizer has {} tokens; use the model's own tokenizer, with data.vocab=null",
                      *vocab_size, text.tokenizer->size());
  }
  if (max_positions < text.max_length) {
    throw OptionError("max_positions", "is {}, but samples have up to {} tokens; lower data.max_length", max_positions,
                      text.max_length);
  }
  return vocab_size.value_or(text.tokenizer->size());
}

std::unique_ptr<Model> make(int64_t max_positions, const std::optional<Rotary>& rotary) {
  auto model = std::make_unique<Model>();
  model->max_positions = max_positions;
  model->prepare = [&whole = *model, rotary](const Tensors& inputs, nn::ForwardContext& context) {
    const PackedSequences packed = PackedSequences::from(inputs);
    at::Tensor ids = packed.ids;
    context.sequences = {packed.offsets};
    context.sequence_samples = packed.samples;
    context.positions = packed.positions;
    context.output_rows = packed.output_rows;
    if (packed.labels.defined())
      context.labels = {.ids = packed.labels, .is_per_token = packed.compares_with_reference};

    const bool drops = whole.has_dropout && whole.block(0).module->is_training();
    if (packed.may_share_rows && !drops && !context.needs_every_row) context.shared_rows = share_prefixes(packed);
    if (const auto& shared = context.shared_rows) {
      ids = ids.take(shared->token_of_row);
      context.positions = context.positions.take(shared->token_of_row);
      context.output_rows = shared->row_of_token.take(context.output_rows);
    }
    if (rotary)
      context.rotary = std::make_shared<nn::RotaryAngles>(rotary->options, rotary->head_size, context.positions);
    return Tensors(packed.compares_with_reference ? 2 : 1, ids);
  };
  return model;
}

void add_block(Model& model, std::string prefix, std::shared_ptr<torch::nn::Module> module, Forward forward,
               Tensors borrowed) {
  const auto both = [forward = std::move(forward)](const Tensors& inputs, const nn::ForwardContext& context) {
    Tensors outputs = forward(inputs.at(0), context);
    if (inputs.size() == 1) return outputs;
    const at::NoGradGuard no_gradients;
    nn::ForwardContext reference = context;
    reference.skips_adapters = true;
    outputs.push_back(forward(inputs[1], reference).at(0));
    return outputs;
  };
  model.add({std::move(prefix), std::move(module), both, std::move(borrowed)});
}

void add_layer(Model& model, const std::string& prefix, const nn::TransformerBlockOptions& options) {
  std::array halves{options, options};
  halves[0].mlp.reset();
  halves[1].self_attention.reset();
  for (const nn::TransformerBlockOptions& half : halves) {
    const auto block = std::make_shared<nn::TransformerBlock>(half);
    add_block(model, prefix, block, [block](const at::Tensor& x, const nn::ForwardContext& context) {
      return Tensors{block->forward(x, context)};
    });
  }
}

ExportFiles export_files(Json config, const Json& recipe, const Json& schema) {
  const LanguageSchema text = LanguageSchema::from(schema);
  const Json& vocab_size = recipe.at("model").at("vocab_size");
  config["vocab_size"] = vocab_size.is_number() ? vocab_size : Json(text.tokenizer->size());
  const auto id_or_null = [](std::optional<int32_t> id) { return id ? Json(*id) : Json(); };
  config["bos_token_id"] = id_or_null(text.tokenizer->bos());
  config["eos_token_id"] = id_or_null(text.tokenizer->eos());
  ExportFiles files = text.tokenizer->files(text.max_length);
  files["config.json"] = dump(config, 2) + "\n";
  return files;
}

}  // namespace stoker::language_model

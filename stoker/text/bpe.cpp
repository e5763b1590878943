#include "stoker/text/bpe.h"

#include <array>

#include "stoker/formats/text_file.h"
#include "stoker/text/bpe/characters.h"
#include "stoker/text/bpe/definition.h"
#include "stoker/text/bpe/encoder.h"

namespace stoker {

std::optional<Bpe::Files> Bpe::find_files(const Location& location) {
  const bool is_file = !location.is_on_hub() && fs::is_regular_file(location.text);
  const std::optional<fs::path> file = is_file ? location.text : location.file("tokenizer.json");
  if (!file || (is_file && file->extension() != ".json")) return std::nullopt;

  Files files{{"tokenizer.json", read_file(*file, kMaxTextBytes)}};
  const bpe::SettingsFile tokenizer(files.begin()->second, file->string());
  const bpe::SortedJson& model = bpe::member(tokenizer.root(), "model");
  // Older files, such as GPT-2's, do not name the model's type.
  if (model.contains("type") ? model["type"] != "BPE" : !model.contains("merges")) return std::nullopt;
  if (bpe::writes_pairs_as_roberta(tokenizer)) return std::nullopt;

  const Location folder = is_file ? Location{file->parent_path()} : location;
  for (const std::string name :
       {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "generation_config.json"}) {
    if (const std::optional<fs::path> path = folder.file(name)) files[name] = read_file(*path, kMaxTextBytes);
  }
  return files;
}

Bpe::Bpe(Files files, const std::string& place)
    : files_(std::move(files)),
      definition_(std::make_shared<bpe::Definition>(bpe::Definition::read(files_, place))),
      encoder_(std::make_shared<bpe::Encoder>(*definition_)) {}

int64_t Bpe::size() const { return std::ssize(definition_->tokens); }

std::vector<std::string> Bpe::tokens() const { return definition_->tokens; }

std::vector<int32_t> Bpe::encode(std::string_view text) const {
  return encoder_->encode(text, std::array{Range{0, std::ssize(text)}}).ids;
}

Bpe::Tokens Bpe::encode_with_special(std::string_view text, std::span<const Range> literal) const {
  return encoder_->encode(text, literal);
}

std::string Bpe::decode(std::span<const int32_t> ids) const {
  std::string bytes;
  for (const int32_t id : ids) bytes += bytes_of(id);
  if (definition_->strips_first_space && bytes.starts_with(' ')) bytes.erase(0, 1);
  return bpe::with_valid_utf8(bytes);
}

std::string Bpe::bytes_of(int32_t id) const {
  if (id < 0 || id >= size() || is_special(id)) return "";
  const bpe::Steps& steps = definition_->steps;
  std::string token = definition_->tokens[id];
  const bool is_in_model = id < definition_->model_size;
  // An added token stands for the text that it matches, which may include a space that the normalizer puts in front.
  if (!is_in_model && definition_->added.at(id).is_normalized) token = steps.normalized(token);
  if (steps.is_byte_level) return is_in_model ? bpe::byte_level_bytes(token).value_or(token) : token;
  if (const std::optional<uint8_t> byte = bpe::fallback_byte(token)) return {static_cast<char>(*byte)};
  for (size_t at = 0; (at = token.find(bpe::kSpaceMark, at)) != std::string::npos;)
    token.replace(at, bpe::kSpaceMark.size(), " ");
  return token;
}

bool Bpe::is_special(int32_t id) const { return definition_->is_special(id); }

std::optional<int32_t> Bpe::id_of(std::string_view token) const { return definition_->id_of(token); }

std::vector<std::string> Bpe::special_tokens() const {
  std::vector<std::string> spellings;
  for (const auto& [id, token] : definition_->added) {
    if (token.is_special) spellings.push_back(definition_->tokens[id]);
  }
  return spellings;
}

std::optional<int32_t> Bpe::bos() const { return definition_->named("bos_token"); }

std::optional<int32_t> Bpe::eos() const { return definition_->named("eos_token"); }

bool Bpe::adds_bos() const { return definition_->adds_bos; }

std::vector<int32_t> Bpe::stop_ids() const { return definition_->stop_ids; }

std::optional<std::string> Bpe::chat_template() const { return definition_->chat_template; }

Json Bpe::template_variables() const {
  Json variables = Json::object();
  for (const auto& [role, id] : definition_->roles) variables[role] = definition_->tokens[id];
  return variables;
}

}  // namespace stoker

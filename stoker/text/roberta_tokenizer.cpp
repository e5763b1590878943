#include "stoker/text/roberta_tokenizer.h"

#include <algorithm>

#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

constexpr auto kTokenizerJson = "tokenizer.json";
constexpr auto kTokenizerConfig = "tokenizer_config.json";

std::variant<Bpe, Unigram> model_of(RobertaTokenizer::Files files, const std::string& place) {
  const bpe::SettingsFile file(files[kTokenizerJson], fmt::format("{} of {}", kTokenizerJson, place));
  if (bpe::member(bpe::member(file.root(), "model"), "vocab").is_array()) return Unigram(file);
  bpe::SortedJson without_template = file.root();
  without_template.erase("post_processor");
  files[kTokenizerJson] = without_template.dump();
  return Bpe(std::move(files), place);
}

}  // namespace

std::optional<RobertaTokenizer::Files> RobertaTokenizer::find_files(const Location& location) {
  const bool is_file = !location.is_on_hub() && fs::is_regular_file(location.text);
  const std::optional<fs::path> file = is_file ? location.text : location.file(kTokenizerJson);
  if (!file || (is_file && file->extension() != ".json")) return std::nullopt;
  Files files{{kTokenizerJson, read_file(*file, kMaxTextBytes)}};
  if (!bpe::writes_pairs_as_roberta(bpe::SettingsFile(files.begin()->second, file->string()))) return std::nullopt;

  const Location folder = is_file ? Location{file->parent_path()} : location;
  for (const std::string name : {kTokenizerConfig, "special_tokens_map.json"}) {
    if (const std::optional<fs::path> path = folder.file(name)) files[name] = dump(read_json_object(*path), 2) + "\n";
  }
  return files;
}

RobertaTokenizer::RobertaTokenizer(Files files, const std::string& place)
    : files_(std::move(files)), model_(model_of(files_, place)) {
  const std::vector<std::string> all = tokens();
  size_ = std::ssize(all);
  const auto id = [&](std::string_view token) {
    const auto found = std::ranges::find(all, token);
    if (found == all.end())
      throw InputError("the tokenizer of {} has no {}; save it again with transformers", place, token);
    return static_cast<int32_t>(found - all.begin());
  };
  special_ = {id("<pad>"), id("<unk>"), id("<s>"), id("</s>"), id("<mask>")};
}

std::vector<std::string> RobertaTokenizer::tokens() const {
  return std::visit([](const auto& model) { return model.tokens(); }, model_);
}

std::vector<int32_t> RobertaTokenizer::encode(std::string_view text) const {
  const Bpe* pairs = std::get_if<Bpe>(&model_);
  return pairs != nullptr ? pairs->encode_with_special(text, {}).ids : std::get<Unigram>(model_).encode(text);
}

std::vector<int32_t> RobertaTokenizer::encode_word(std::string_view word) const {
  return encode(fmt::format(" {}", word));
}

std::string RobertaTokenizer::decode(std::span<const int32_t> ids) const {
  return std::visit([&](const auto& model) { return model.decode(ids); }, model_);
}

RobertaTokenizer::Files RobertaTokenizer::files(int64_t max_length) const {
  Files files = files_;
  if (max_length == 0) return files;
  Json config = files.contains(kTokenizerConfig) ? parse_json(files[kTokenizerConfig]) : Json::object();
  config["model_max_length"] = max_length;
  files[kTokenizerConfig] = dump(config, 2) + "\n";
  return files;
}

}  // namespace stoker

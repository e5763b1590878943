#include "stoker/text/tokenizer_files.h"

#include <algorithm>
#include <set>

#include "stoker/base/text.h"
#include "stoker/formats/hub.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

constexpr auto kVocabularyFile = "vocab.txt";
constexpr auto kConfigFile = "tokenizer_config.json";

/// Assembles a tokenizer from its files. Settings from a file that is read later take precedence, as in transformers.
class TokenizerParts {
 public:
  void read_vocabulary(const fs::path& file) { vocabulary_ = read_text(file); }

  void read_tokenizer_json(const Json& tokenizer, const fs::path& file) {
    expect(tokenizer, file,
           {{"/model/type", "WordPiece"},
            {"/model/unk_token", "[UNK]"},
            {"/model/continuing_subword_prefix", "##"},
            {"/model/max_input_chars_per_word", 100},
            {"/normalizer/clean_text", true},
            {"/truncation/direction", "Right"}});
    for (const auto& [part, type] :
         {std::pair{"normalizer", "BertNormalizer"}, {"pre_tokenizer", "BertPreTokenizer"}}) {
      if (!tokenizer.contains(part) || tokenizer[part].is_null()) refuse(file, part, type, nullptr);
      expect(tokenizer, file, {{fmt::format("/{}/type", part), type}});
    }
    expect_bert_template(tokenizer.value("post_processor", Json()), file);
    take_settings(tokenizer.at("normalizer"), "lowercase", "handle_chinese_chars");
    for (const Json& token : tokenizer.value("added_tokens", Json::array())) take_added(token, token.at("id"), file);

    std::map<int64_t, std::string> tokens;
    for (const auto& [token, id] : tokenizer.at("model").at("vocab").items()) tokens[whole_number(id)] = token;
    // The ids may have gaps: if the original vocab.txt repeated a token, only its last id is listed.
    if (tokens.empty() || tokens.begin()->first < 0 || tokens.rbegin()->first >= 2 * std::ssize(tokens))
      throw InputError("{}: the ids in model.vocab must count up from 0; save the tokenizer again", file.string());
    for (int64_t id = 0; id <= tokens.rbegin()->first; ++id) {
      const bool is_usable = tokens.contains(id) && tokens[id].find_first_of("\r\n") == std::string::npos;
      vocabulary_ += (is_usable ? tokens[id] : fmt::format("[unused id {}]", id)) + '\n';
    }
  }

  void read_config(const Json& config, const fs::path& file) {
    expect(config, file,
           {{"/do_basic_tokenize", true},
            {"/never_split", Json::array()},
            {"/truncation_side", "right"},
            {"/split_special_tokens", false}});
    // These classes all tokenise as BERT does.
    static const std::set<std::string> kClasses{"Bert", "DistilBert", "Electra", "MobileBert", "PreTrained"};
    if (const Json name = config.value("tokenizer_class", Json()); name.is_string() && name != "TokenizersBackend") {
      const std::string text = name;
      if (!kClasses.contains(text.substr(0, text.find("Tokenizer"))))
        refuse(file, "tokenizer_class", "BertTokenizer", name);
    }
    for (const char* kind : {"pad", "unk", "cls", "sep", "mask"}) {
      const std::string key = fmt::format("{}_token", kind);
      const Json given = config.value(key, Json());
      const Json token = given.is_object() ? given.at("content") : given;
      if (token.is_string() && lowercase(token.get<std::string>()) != fmt::format("[{}]", kind))
        refuse(file, key, "BERT's own", token);
    }
    take_settings(config, "do_lower_case", "tokenize_chinese_chars");
    const Json added = config.value("added_tokens_decoder", Json::object());
    for (const auto& [id, token] : added.items()) take_added(token, parse_number(id).value_or(-1), file);
  }

  /// Reads `added_tokens.json`, the only place where older versions of transformers list added tokens.
  void read_added_tokens(const Json& ids, const fs::path& file) {
    for (const auto& [content, id] : ids.items()) take_added({{"content", content}}, id, file);
  }

  int64_t size() const { return std::ranges::count(vocabulary_, '\n'); }

  std::shared_ptr<const WordPiece> build(std::optional<bool> lowercase, const fs::path& file) {
    if (lowercase) settings_.lowercase = lowercase;
    for (const auto& [id, token] : added_) settings_.added.push_back(token);
    return std::make_shared<WordPiece>(vocabulary_, settings_, file);
  }

 private:
  [[noreturn]] static void refuse(const fs::path& file, std::string_view key, std::string_view needed,
                                  const Json& given) {
    throw InputError(
        "{}: {} must be {}; got {:.100}. Choose a model with the tokenizer of BERT, RoBERTa or XLM-RoBERTa",
        file.string(), key, needed, dump(given));
  }

  /// Throws if a setting in `document` differs from its value in `needed`, whose keys are JSON pointers. Absent
  /// settings are accepted.
  static void expect(const Json& document, const fs::path& file, const std::map<std::string, Json>& needed) {
    for (const auto& [path, value] : needed) {
      const Json::json_pointer pointer(path);
      if (!document.contains(pointer) || document[pointer].is_null() || document[pointer] == value) continue;
      refuse(file, fmt::format("{}", fmt::join(split(path.substr(1), '/'), ".")), dump(value), document[pointer]);
    }
  }

  static void expect_bert_template(const Json& processor, const fs::path& file) {
    std::string layout;
    if (processor.is_object() && processor.value("type", "") == "BertProcessing") return;
    for (const Json& piece : processor.is_object() ? processor.value("pair", Json::array()) : Json::array())
      layout += fmt::format("{}:{} ", piece.front().at("id").get<std::string>(), piece.front().at("type_id").dump());
    if (layout != "[CLS]:0 A:0 [SEP]:0 B:1 [SEP]:1 ")
      refuse(file, "post_processor", "[CLS] A [SEP] B [SEP]", processor);
  }

  void take_settings(const Json& object, const char* lowercase_key, const char* chinese_key) {
    const auto flag = [&](const char* key) {
      const Json given = object.value(key, Json());
      return given.is_null() ? std::nullopt : std::optional(given.get<bool>());
    };
    if (const auto given = flag(lowercase_key)) settings_.lowercase = given;
    if (const auto given = flag("strip_accents")) settings_.strip_accents = given;
    settings_.split_chinese = flag(chinese_key).value_or(settings_.split_chinese);
  }

  void take_added(const Json& token, double id, const fs::path& file) {
    static const std::set<std::string> kBuiltIn{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
    const std::string content = token.at("content");
    if (kBuiltIn.contains(content)) return;
    if (token.value("single_word", false)) refuse(file, "single_word of the added token " + content, "false", true);
    const auto number = static_cast<int32_t>(std::clamp<int64_t>(whole_number(id), -1, INT32_MAX - 1));
    added_[number] = {content, number, token.value("normalized", !token.value("special", false))};
  }

  std::string vocabulary_;
  WordPiece::Settings settings_;
  std::map<int32_t, WordPiece::AddedToken> added_;
};

/// Returns the path of `added_tokens.json`, which few models have. If the hub is offline and the file is not cached, it
/// is assumed to be absent, unless the model has more embedding rows than `vocabulary_size`.
std::optional<fs::path> find_added_tokens(const Location& folder, int64_t vocabulary_size) {
  try {
    return folder.file("added_tokens.json");
  } catch (const NotCached&) {
    const std::optional<fs::path> config = folder.file("config.json");
    if (config && read_json_object(*config).value("vocab_size", Json(0)) > vocabulary_size) throw;
    return std::nullopt;
  }
}

}  // namespace

std::shared_ptr<const WordPiece> load_tokenizer(const Location& location, std::optional<bool> lowercase) {
  const bool is_file = !location.is_on_hub() && fs::is_regular_file(location.text);
  const std::optional<fs::path> file =
      is_file ? location.text : location.first_file({"tokenizer.json", kVocabularyFile});
  if (!file) return nullptr;
  const Location folder = is_file ? Location{file->parent_path()} : location;

  TokenizerParts parts;
  const auto read = [&](const std::optional<fs::path>& json, auto member) {
    try {
      if (json) (parts.*member)(read_json_object(*json), *json);
    } catch (const Json::exception& error) {
      throw InputError("{} is not as transformers writes it ({:.200}); save the tokenizer again",
                       json.value_or("").string(), error.what());
    }
  };
  if (file->extension() == ".json") {
    read(file, &TokenizerParts::read_tokenizer_json);
  } else {
    parts.read_vocabulary(*file);
    read(find_added_tokens(folder, parts.size()), &TokenizerParts::read_added_tokens);
  }
  read(folder.file(kConfigFile), &TokenizerParts::read_config);
  return parts.build(lowercase, *file);
}

std::map<std::string, std::string> tokenizer_files(const WordPiece& tokenizer, int64_t max_length) {
  const Normalization& normalization = tokenizer.normalization();
  const std::optional<bool> strip_accents = tokenizer.settings().strip_accents;
  Json config = {{"tokenizer_class", "BertTokenizer"},
                 {"do_lower_case", normalization.lowercase},
                 {"strip_accents", strip_accents ? Json(*strip_accents) : Json()},
                 {"tokenize_chinese_chars", normalization.split_chinese},
                 {"model_max_length", max_length}};
  for (const auto& [content, id, normalized] : tokenizer.settings().added)
    config["added_tokens_decoder"][std::to_string(id)] = {
        {"content", content}, {"normalized", normalized}, {"special", !normalized}};
  return {{kConfigFile, dump(config, 2) + "\n"}, {kVocabularyFile, tokenizer.vocabulary()}};
}

}  // namespace stoker

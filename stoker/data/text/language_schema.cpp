#include "stoker/data/text/language_schema.h"

#include <mutex>

#include "stoker/base/log.h"
#include "stoker/formats/checksum.h"

namespace stoker {
namespace {

/// Returns the tokenizer of these files. Parsing takes a tenth of a second or more, so the latest one is kept.
std::shared_ptr<const Bpe> tokenizer_of(const Bpe::Files& files, const std::string& place) {
  static std::mutex mutex;
  static std::shared_ptr<const Bpe> latest;
  const std::scoped_lock lock(mutex);
  if (!latest || latest->files(0) != files) latest = std::make_shared<Bpe>(files, place);
  return latest;
}

/// Returns the special token with which a schema's template ends an assistant's turn, if there is one.
std::optional<int32_t> end_of_turn(const LanguageSchema& schema) {
  const std::array<ChatMessage, 2> messages{{{"user", "Hello"}, {"assistant", "Hello"}}};
  const ChatTemplate::Rendered rendered = schema.chat_template().render(messages, /*add_generation_prompt=*/false);
  const std::string_view text =
      std::string_view(rendered.text).substr(0, static_cast<size_t>(rendered.answers.at(0).end));
  const int32_t last = schema.tokenizer->encode_with_special(text, {}).ids.back();
  return schema.tokenizer->is_special(last) ? std::optional(last) : std::nullopt;
}

}  // namespace

std::optional<LanguageSchema> LanguageSchema::at(const Location& location) {
  const std::optional<Bpe::Files> files = Bpe::find_files(location);
  if (!files) return std::nullopt;
  const std::shared_ptr<const Bpe> tokenizer = tokenizer_of(*files, location.text);
  const bool is_plain = !location.is_on_hub() && location.file(kPlainTextFile);
  return LanguageSchema{tokenizer, 0, tokenizer->chat_template() && !is_plain ? Samples::kChat : Samples::kText};
}

std::optional<LanguageSchema> LanguageSchema::find(const std::optional<Location>& vocab,
                                                   const DataSource::Context& context, int64_t max_length) {
  std::optional<LanguageSchema> found;
  if (vocab && context.saved.is_null()) {
    found = at(*vocab);
  } else if (const Json origin = context.origin ? context.origin() : Json(); describes(origin)) {
    found = from(origin);
  }
  return found ? std::optional(LanguageSchema{found->tokenizer, max_length}) : std::nullopt;
}

LanguageSchema LanguageSchema::for_conversations(Samples kind) const {
  LanguageSchema schema{tokenizer, max_length, kind};
  Bpe::Files files = tokenizer->files(max_length);
  if (!tokenizer->chat_template()) {
    if (!tokenizer->eos())
      throw InputError(
          "the tokenizer has neither a chat template nor an eos_token; add one to its tokenizer_config.json");
    log::info(R"(the tokenizer has no chat template, so turns are written as "User: ..." and "Assistant: ...")");
    files["chat_template.jinja"] = ChatTemplate::kDefault;
    schema.tokenizer = tokenizer_of(files, "the tokenizer");
  }
  std::vector<int32_t> stops = schema.tokenizer->stop_ids();
  if (const auto end = end_of_turn(schema); end && std::ranges::count(stops, *end) == 0) {
    constexpr auto kFile = "generation_config.json";
    Json config = files.contains(kFile) ? parse_json(files[kFile]) : Json::object();
    stops.push_back(*end);
    config["eos_token_id"] = stops;
    files[kFile] = dump(config, 2) + "\n";
    schema.tokenizer = tokenizer_of(files, "the tokenizer");
  }
  return schema;
}

ChatTemplate LanguageSchema::chat_template() const {
  const std::optional<std::string> source = tokenizer->chat_template();
  if (!source)
    throw InputError("this model has no chat template. Continue a text with stoker predict, or train it on chat data");
  return {*source, tokenizer->template_variables(), tokenizer->special_tokens(), "the tokenizer's chat template"};
}

std::vector<int32_t> LanguageSchema::encode_start(std::string_view text) const {
  std::vector<int32_t> ids = tokenizer->encode(text);
  if (const std::optional<int32_t> bos = tokenizer->bos(); bos && tokenizer->adds_bos()) ids.insert(ids.begin(), *bos);
  return ids;
}

std::string LanguageSchema::fingerprint() const { return sha256_of_text(dump(json())); }

Json LanguageSchema::json() const {
  return {{"kind", "language"},
          {"samples", samples},
          {"max_length", max_length},
          {"tokenizer", tokenizer->files(max_length)}};
}

LanguageSchema LanguageSchema::from(const Json& schema) {
  if (!describes(schema)) {
    throw OptionError("",
                      "is for a language model, which needs the data chat, preferences or text_corpus, and a byte-pair "
                      "tokenizer from init.from or data.vocab");
  }
  return {tokenizer_of(schema.at("tokenizer"), "the saved tokenizer"), schema.at("max_length"), schema.at("samples")};
}

}  // namespace stoker

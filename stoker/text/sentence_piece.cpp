#include "stoker/text/sentence_piece.h"

#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "stoker/base/error.h"
#include "stoker/base/unicode.h"

namespace stoker {
namespace {

/// Stops the SentencePiece library from writing progress and warnings to standard error.
void silence_library() {
  constexpr int kFatalOnly = 3;
  sentencepiece::SetMinLogLevel(kFatalOnly);
}

/// Normalises text for learning and encoding: converts it to NFC, and replaces tabs and line breaks with spaces.
/// SentencePiece's default, NFKC, would also replace characters that a translation must be able to produce, such as
/// "，" and "½".
std::string normalized(std::string_view text) {
  std::string result = to_nfc(text);
  for (const std::string_view space : {"\t", "\n", "\v", "\f", "\r", "\u0085", "\u2028", "\u2029"}) {
    for (size_t at = 0; (at = result.find(space, at)) != std::string::npos;) result.replace(at, space.size(), " ");
  }
  return result;
}

bool ends_with_any(const std::string& text, std::initializer_list<std::string_view> ends) {
  return std::ranges::any_of(ends, [&](std::string_view end) { return text.ends_with(end); });
}

}  // namespace

SentencePiece::SentencePiece(std::string model, const std::string& name)
    : model_(std::move(model)), processor_(std::make_shared<sentencepiece::SentencePieceProcessor>()) {
  silence_library();
  if (!processor_->LoadFromSerializedProto(model_).ok())
    throw InputError("{} is not a SentencePiece model; give the .model file that spm_train wrote", name);
  if (end() < 0) throw InputError("{} has no piece that ends a sentence; learn it again with an eos_id", name);
  keeps_characters_ = processor_->Normalize("\uff0c").ends_with("\uff0c");
  for (int32_t id = 0; id < size(); ++id) {
    if (id != end() && (processor_->IsControl(id) || processor_->IsUnknown(id) || processor_->IsUnused(id)))
      textless_.push_back(id);
  }
}

std::string SentencePiece::learn(std::vector<std::string> lines, int64_t size) {
  silence_library();
  for (std::string& line : lines) line = normalized(line);
  std::unordered_map<std::string, std::string> settings{{"model_type", "bpe"},
                                                        {"vocab_size", std::to_string(size)},
                                                        {"pad_id", "0"},
                                                        {"eos_id", "1"},
                                                        {"unk_id", "2"},
                                                        {"bos_id", "-1"},
                                                        {"num_threads", "1"},
                                                        {"hard_vocab_limit", "false"},
                                                        {"normalization_rule_name", "identity"},
                                                        {"max_sentence_length", "32768"}};
  std::string problem;
  // Every character gets a piece if the vocabulary is large enough. Otherwise, the rarest characters are encoded as
  // bytes, which takes 256 pieces.
  for (const std::string coverage : {"1", "0.9995", "0.98"}) {
    settings["character_coverage"] = coverage;
    settings["byte_fallback"] = coverage == "1" ? "false" : "true";
    std::string model;
    const auto status = sentencepiece::SentencePieceTrainer::Train(settings, lines, &model);
    if (status.ok()) return model;
    problem = status.message();
  }
  if (problem.find("required_chars") != std::string::npos && problem.find("vocab_size") != std::string::npos)
    throw OptionError("vocab_size", "must leave a piece for each character of the text; {} is too few", size);
  throw OptionError("train", "must hold sentences to learn a vocabulary from; SentencePiece says: {}", problem);
}

int64_t SentencePiece::size() const { return processor_->GetPieceSize(); }

std::vector<std::string> SentencePiece::tokens() const {
  std::vector<std::string> all;
  all.reserve(static_cast<size_t>(size()));
  for (int32_t id = 0; id < size(); ++id) all.push_back(processor_->IdToPiece(id));
  return all;
}

int32_t SentencePiece::end() const { return processor_->eos_id(); }

int32_t SentencePiece::padding() const {
  return processor_->pad_id() >= 0 ? processor_->pad_id() : processor_->unk_id();
}

std::vector<int32_t> SentencePiece::encode(std::string_view text) const {
  return processor_->EncodeAsIds(keeps_characters_ ? normalized(text) : std::string(text));
}

std::string SentencePiece::decode(std::span<const int32_t> ids) const {
  std::string text = processor_->DecodeIds({ids.begin(), ids.end()});
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

bool SentencePiece::starts_word(int32_t id) const { return processor_->IdToPiece(id).starts_with("\u2581"); }

bool SentencePiece::ends_sentence(int32_t id, int32_t next) const {
  const std::string& piece = processor_->IdToPiece(id);
  return ends_with_any(piece, {"\u3002", "\uff01", "\uff1f"}) ||
         (starts_word(next) && ends_with_any(piece, {".", "!", "?", "\u0964"}));
}

std::vector<std::span<const int32_t>> SentencePiece::cut(std::span<const int32_t> ids, size_t most) const {
  const bool fits = ids.size() <= most;
  std::vector<std::span<const int32_t>> parts;
  while (!ids.empty()) {
    size_t size = fits ? ids.size() : 1;
    while (size < ids.size() && size <= most && !ends_sentence(ids[size - 1], ids[size])) ++size;
    if (size > most) {
      size = most;
      while (size > 0 && !starts_word(ids[size])) --size;
      if (size == 0) size = most;
    }
    parts.push_back(ids.first(size));
    ids = ids.subspan(size);
  }
  return parts;
}

}  // namespace stoker

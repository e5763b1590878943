#include "stoker/text/gguf_vocabulary.h"

#include <algorithm>
#include <array>

#include "stoker/base/error.h"
#include "stoker/base/log.h"
#include "stoker/base/unicode.h"
#include "stoker/text/bpe/characters.h"
#include "stoker/text/bpe/definition.h"

namespace stoker {
namespace {

/// The values of `tokenizer.ggml.token_type`.
enum class GgufTokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

[[noreturn]] void refuse_vocabulary(const bpe::Definition& definition, std::string_view problem) {
  throw InputError("{}: {}, so it cannot be written as GGUF; export the model as safetensors instead", definition.file,
                   printable(problem));
}

/// Describes each step, in words or by its regular expression.
std::vector<std::string> describe_steps(const std::vector<bpe::Step>& steps) {
  using enum bpe::Step::Kind;
  static const std::map<bpe::Step::Kind, std::string> kNames{{kCompose, "NFC"},
                                                             {kMarkSpaces, "mark spaces"},
                                                             {kPrepend, "prepend"},
                                                             {kEnsurePrefix, "prefix"},
                                                             {kEnsureFirstPrefix, "prefix once"},
                                                             {kKeepMatches, "keep "},
                                                             {kSplit, ""}};
  std::vector<std::string> names;
  names.reserve(steps.size());
  for (const bpe::Step& step : steps)
    names.push_back(kNames.at(step.kind) + (step.pattern ? step.pattern->source() : ""));
  return names;
}

[[noreturn]] void refuse_steps(const bpe::Definition& definition) {
  refuse_vocabulary(definition,
                    fmt::format("Stoker knows no rule of llama.cpp for the normalizer [{}] and the "
                                "pre_tokenizer [{:.300}] with ignore_merges {}",
                                fmt::join(describe_steps(definition.steps.normalizer), ", "),
                                fmt::format("{}", fmt::join(describe_steps(definition.steps.pre_tokenizer), ", ")),
                                definition.ignores_merges));
}

/// Returns llama.cpp's name for the splitting rule of a byte-level tokenizer.
std::string gguf_splitting_rule(const bpe::Definition& definition) {
  using Names = std::vector<std::string>;
  const auto words = [](std::string_view number) {
    return Names{R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + std::string(number) +
                 R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"};
  };
  const Names normalizer = describe_steps(definition.steps.normalizer);
  const Names steps = describe_steps(definition.steps.pre_tokenizer);
  const std::string gpt2(bpe::kGpt2Words);
  if (definition.ignores_merges) {
    if (normalizer.empty() && steps == words(R"(\p{N}{1,3})")) return "llama-bpe";
  } else {
    if (normalizer.empty() && steps == Names{gpt2}) return "gpt-2";
    if (normalizer.empty() && steps == Names{std::string(bpe::kSingleDigit), gpt2}) return "smollm";
    // llama.cpp leaves out Qwen's NFC, which changes nothing in most text.
    if ((normalizer.empty() || normalizer == Names{"NFC"}) && steps == words(R"(\p{N})")) return "qwen2";
  }
  refuse_steps(definition);
}

void add_byte_level_keys(const bpe::Definition& definition, GgufMetadata& keys) {
  std::vector<std::string> merges;
  merges.reserve(definition.merges.size());
  for (const bpe::Merge& merge : definition.merges)
    merges.push_back(definition.tokens[merge.left] + ' ' + definition.tokens[merge.right]);
  if (merges.empty()) refuse_vocabulary(definition, "model.merges is empty, which llama.cpp does not accept");
  keys["tokenizer.ggml.model"] = std::string("gpt2");
  keys["tokenizer.ggml.pre"] = gguf_splitting_rule(definition);
  keys["tokenizer.ggml.merges"] = std::move(merges);
}

void add_sentence_piece_keys(const bpe::Definition& definition, int64_t rows, GgufMetadata& keys) {
  using Names = std::vector<std::string>;
  Names steps = describe_steps(definition.steps.normalizer);
  std::ranges::copy(describe_steps(definition.steps.pre_tokenizer), std::back_inserter(steps));
  const bool is_exact = steps == Names{"prepend", "mark spaces"} || steps == Names{"mark spaces"};
  const bool is_metaspace = steps == Names{"mark spaces", "prefix"} || steps == Names{"mark spaces", "prefix once"};
  if (definition.ignores_merges || (!is_exact && !is_metaspace)) refuse_steps(definition);
  if (is_metaspace) {
    log::warn(
        "llama.cpp puts a space in front of every text and after every special token, but {} does not always. So the "
        "tokens of a prompt can differ there from those in training",
        definition.file);
  }
  // llama.cpp first joins the two neighbours whose result has the highest score. So an earlier merge scores higher.
  std::vector<float> scores(rows, -static_cast<float>(definition.merges.size()));
  for (size_t rank = definition.merges.size(); rank-- > 0;)
    scores[definition.merges[rank].result] = -static_cast<float>(rank);
  keys["tokenizer.ggml.model"] = std::string("llama");
  keys["tokenizer.ggml.pre"] = std::string("default");
  keys["tokenizer.ggml.scores"] = std::move(scores);
  keys["tokenizer.ggml.add_space_prefix"] = definition.steps.adds_prefix();
}

GgufTokenType gguf_token_type(const bpe::Definition& definition, int32_t id) {
  if (id >= std::ssize(definition.tokens)) return GgufTokenType::kUnused;
  const bool has_fallback = !definition.steps.is_byte_level;
  const std::string& spelling = definition.tokens[id];
  if (!definition.added.contains(id))
    return has_fallback && bpe::fallback_byte(spelling) ? GgufTokenType::kByte : GgufTokenType::kNormal;
  const bpe::AddedToken& token = definition.added.at(id);
  if (token.strips_left || token.strips_right)
    refuse_vocabulary(definition,
                      fmt::format("the token {} has lstrip or rstrip, which llama.cpp cannot read", spelling));
  if (token.is_normalized && definition.steps.normalized(spelling) != spelling)
    refuse_vocabulary(definition, fmt::format("the token {} is normalized, which llama.cpp cannot read", spelling));
  if (has_fallback && id == definition.named("unk_token")) return GgufTokenType::kUnknown;
  return token.is_special ? GgufTokenType::kControl : GgufTokenType::kUserDefined;
}

void add_token_keys(const bpe::Definition& definition, int64_t rows, GgufMetadata& keys) {
  std::vector<std::string> tokens = definition.tokens;
  while (std::ssize(tokens) < rows) {
    std::string filler = fmt::format("[PAD{}]", tokens.size());
    while (definition.id_of(filler)) filler += '_';
    tokens.push_back(filler);
  }
  std::vector<int32_t> types(rows);
  for (int32_t id = 0; id < rows; ++id) types[id] = static_cast<int32_t>(gguf_token_type(definition, id));
  keys["tokenizer.ggml.tokens"] = std::move(tokens);
  keys["tokenizer.ggml.token_type"] = std::move(types);
}

void add_role_keys(const bpe::Definition& definition, GgufMetadata& keys) {
  const auto set = [&](std::string_view role, std::optional<int32_t> id) {
    if (id) keys[fmt::format("tokenizer.ggml.{}_token_id", role)] = static_cast<uint32_t>(*id);
  };
  set("bos", definition.named("bos_token"));
  set("unknown", definition.named("unk_token"));
  set("padding", definition.named("pad_token"));
  // llama.cpp stops at the ends of a sequence, a turn and a message. Without an EOS it would stop at an ordinary token.
  constexpr std::array kStops{"eos", "eot", "eom"};
  const std::vector<int32_t>& stops = definition.stop_ids;
  if (stops.empty() || stops.size() > kStops.size()) {
    refuse_vocabulary(definition,
                      fmt::format("eos_token and eos_token_id give {} stop tokens, and llama.cpp needs 1 to {}",
                                  stops.size(), kStops.size()));
  }
  for (size_t i = 0; i < stops.size(); ++i) set(kStops[i], stops[i]);
  keys["tokenizer.ggml.add_bos_token"] = definition.adds_bos;
  keys["tokenizer.ggml.add_eos_token"] = false;
}

}  // namespace

GgufMetadata gguf_vocabulary(const Bpe& tokenizer, int64_t rows) {
  const bpe::Definition& definition = tokenizer.definition();
  if (tokenizer.size() > rows) {
    refuse_vocabulary(
        definition, fmt::format("the tokenizer has {} tokens, but the embedding has {} rows", tokenizer.size(), rows));
  }
  GgufMetadata keys;
  if (definition.steps.is_byte_level) {
    add_byte_level_keys(definition, keys);
  } else {
    add_sentence_piece_keys(definition, rows, keys);
  }
  add_token_keys(definition, rows, keys);
  add_role_keys(definition, keys);
  if (definition.chat_template) keys["tokenizer.chat_template"] = *definition.chat_template;
  return keys;
}

}  // namespace stoker

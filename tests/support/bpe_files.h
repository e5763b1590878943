#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "stoker/base/json.h"
#include "stoker/text/bpe.h"
#include "stoker/text/bpe/characters.h"

namespace stoker::test {

/// Appends a token to the `added_tokens` of a `tokenizer.json`, and returns its entry.
inline Json& add_bpe_token(Json& tokenizer, const std::string& spelling, bool is_special) {
  const Json& vocabulary = tokenizer["model"]["vocab"];
  size_t id = vocabulary.size();
  for (const Json& token : tokenizer["added_tokens"]) id = std::max(id, token["id"].get<size_t>() + 1);
  return tokenizer["added_tokens"].emplace_back(Json{{"id", vocabulary.value(spelling, id)},
                                                     {"content", spelling},
                                                     {"single_word", false},
                                                     {"lstrip", false},
                                                     {"rstrip", false},
                                                     {"normalized", false},
                                                     {"special", is_special}});
}

/// Appends merges to a `tokenizer.json`, and their results to its vocabulary.
inline void add_bpe_merges(Json& tokenizer, const std::vector<std::pair<std::string, std::string>>& merges) {
  Json& model = tokenizer["model"];
  for (const auto& [left, right] : merges) {
    model["vocab"].emplace(left + right, model["vocab"].size());
    model["merges"].push_back(Json::array({left, right}));
  }
}

/// Returns a `tokenizer.json` like GPT-2's, in which the id of each byte is its value. It has no merges yet.
inline Json byte_level_json() {
  Json tokenizer = Json::parse(R"({"version": "1.0", "added_tokens": [], "normalizer": null, "post_processor": null,
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
      "decoder": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true},
      "model": {"type": "BPE", "vocab": {}, "merges": []}})");
  for (int byte = 0; byte < 256; ++byte)
    tokenizer["model"]["vocab"][bpe::byte_level_spelling(std::string(1, static_cast<char>(byte)))] = byte;
  return tokenizer;
}

/// Returns a `tokenizer.json` like Llama 2's. The id of each byte is its value, `<unk>`, `<s>` and `</s>` are 256 to
/// 258, and the other tokens are "▁", "a", "b", "é", "ab" and "▁ab".
inline Json byte_fallback_json() {
  Json tokenizer = Json::parse(R"({"version": "1.0", "added_tokens": [], "pre_tokenizer": null,
      "normalizer": {"type": "Sequence", "normalizers": [
          {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
      "post_processor": {"type": "TemplateProcessing", "pair": [],
          "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
          "special_tokens": {"<s>": {"id": "<s>", "ids": [257], "tokens": ["<s>"]}}},
      "decoder": {"type": "Sequence", "decoders": [
          {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"},
          {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
      "model": {"type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "vocab": {}, "merges": []}})");
  int id = 0;
  for (; id < 256; ++id) tokenizer["model"]["vocab"][bpe::fallback_spelling(id)] = id;
  for (const char* token : {"<unk>", "<s>", "</s>", "▁", "a", "b", "é"}) tokenizer["model"]["vocab"][token] = id++;
  add_bpe_merges(tokenizer, {{"a", "b"}, {"▁", "ab"}});
  for (const char* token : {"<unk>", "<s>", "</s>"}) add_bpe_token(tokenizer, token, true);
  return tokenizer;
}

/// Returns the files of a byte-level tokenizer of 300 tokens, with a ChatML template. The id of each byte is its value.
/// The last three ids are `<|endoftext|>`, `<|im_start|>` and `<|im_end|>`, which is the EOS. There is no BOS.
inline Bpe::Files small_bpe_files() {
  Json tokenizer = byte_level_json();
  add_bpe_merges(tokenizer,
                 {{"Ġ", "t"},  {"h", "e"},    {"Ġ", "a"}, {"i", "n"},   {"e", "r"},        {"Ġt", "he"}, {"o", "n"},
                  {"r", "e"},  {"s", "t"},    {"a", "n"}, {"Ġ", "w"},   {"i", "s"},        {"Ġ", "s"},   {"o", "u"},
                  {"e", "n"},  {"a", "t"},    {"o", "r"}, {"i", "t"},   {"e", "s"},        {"Ġ", "o"},   {"Ġ", "c"},
                  {"Ġ", "b"},  {"in", "g"},   {"e", "d"}, {"Ġ", "is"},  {"Ġ", "in"},       {"Ġt", "o"},  {"Ġo", "f"},
                  {"n", "d"},  {"Ġa", "nd"},  {"u", "s"}, {"us", "er"}, {"a", "s"},        {"s", "i"},   {"as", "si"},
                  {"an", "t"}, {"st", "ant"}, {"l", "l"}, {"ll", "o"},  {"assi", "stant"}, {"Ġ", "Ġ"}});
  for (const char* token : {"<|endoftext|>", "<|im_start|>", "<|im_end|>"}) add_bpe_token(tokenizer, token, true);
  const Json config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                       {"eos_token", "<|im_end|>"},
                       {"pad_token", "<|endoftext|>"},
                       {"chat_template",
                        "{% for message in messages %}"
                        "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
                        "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"}};
  return {{"tokenizer.json", tokenizer.dump()}, {"tokenizer_config.json", config.dump()}};
}

}  // namespace stoker::test

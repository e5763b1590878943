#include "stoker/formats/gguf.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "stoker/formats/half.h"
#include "stoker/formats/safetensors.h"
#include "stoker/inference/gguf_export.h"
#include "stoker/inference/gguf_layout.h"
#include "stoker/text/gguf_vocabulary.h"
#include "tests/support/bpe_files.h"
#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using Gguf = InScratchFolder;
using GgufShapes = std::map<std::string, std::vector<int64_t>>;

template <class... Numbers>
std::string packed(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string gguf_string(const std::string& text) { return packed(uint64_t{text.size()}) + text; }

/// A tensor's record in a GGUF file, and the file's bytes from the start of its data.
struct StoredTensor {
  /// Finds the record of `name`. The last record in the file must be that of `last`.
  StoredTensor(const std::string& file, const std::string& name, const std::string& last) {
    const size_t header_end = read_record(file, last);
    read_record(file, name);
    data = file.substr((header_end + 31) / 32 * 32 + offset);
  }

  size_t read_record(const std::string& file, const std::string& name) {
    size_t at = file.find(gguf_string(name));
    if (at == std::string::npos) throw Error("there is no tensor {}", name);
    at += gguf_string(name).size();
    const auto take = [&](auto& number) {
      std::memcpy(&number, &file.at(std::exchange(at, at + sizeof number)), sizeof number);
    };
    uint32_t rank = 0;
    take(rank);
    sizes.resize(rank);
    for (int64_t& size : sizes) take(size);
    take(type);
    take(offset);
    return at;
  }

  /// Returns `count` float32 values that lie `stride` apart.
  std::vector<float> floats(size_t count, size_t stride = 1) const {
    std::vector<float> values(count);
    for (size_t i = 0; i < count; ++i) std::memcpy(&values[i], &data.at(4 * i * stride), 4);
    return values;
  }

  std::vector<int64_t> sizes;
  uint32_t type = 0;
  uint64_t offset = 0;
  std::string data;
};

/// Exports bfloat16 weights in which the values of each tensor count from 0 to 255 and round again, and returns the
/// file.
std::string exported_gguf(const Json& config, const GgufShapes& shapes, GgufType type = GgufType::kF32) {
  std::vector<TensorEntry> entries;
  std::string data;
  for (const auto& [name, shape] : shapes) {
    entries.push_back({name, "BF16", shape});
    for (int64_t i = 0; i < entries.back().byte_size() / 2; ++i)
      data += packed(to_bfloat16_bits(static_cast<float>(i % 256)));
  }
  write("weights", safetensors_header(entries) + data);
  fs::remove("model.gguf");
  write_gguf(config, SafetensorsReader("weights"), Bpe(small_bpe_files(), "model"), type, "model.gguf");
  return read("model.gguf");
}

Json gguf_llama_config(const std::string& change = "{}") {
  Json config = Json::parse(R"({"model_type": "llama", "vocab_size": 304, "hidden_size": 32, "intermediate_size": 6,
      "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 4,
      "max_position_embeddings": 8192, "tie_word_embeddings": true})");
  config.update(Json::parse(change));
  return config;
}

GgufShapes gguf_llama_shapes() {
  GgufShapes shapes{{"model.embed_tokens.weight", {304, 32}}, {"model.norm.weight", {32}}};
  for (const auto& [name, shape] : GgufShapes{{"input_layernorm", {32}},
                                              {"post_attention_layernorm", {32}},
                                              {"self_attn.q_proj", {8, 32}},
                                              {"self_attn.k_proj", {4, 32}},
                                              {"self_attn.v_proj", {4, 32}},
                                              {"self_attn.o_proj", {32, 8}},
                                              {"mlp.gate_proj", {6, 32}},
                                              {"mlp.up_proj", {6, 32}},
                                              {"mlp.down_proj", {32, 6}}})
    shapes["model.layers.0." + name + ".weight"] = shape;
  return shapes;
}

TEST(Halves, RoundToTheNearestEvenValue) {
  const std::vector<std::pair<float, uint16_t>> known{{1, 0x3c00},        {-2.5F, 0xc100}, {65504, 0x7bff},
                                                      {0x1p-14F, 0x0400}, {0x1p-24F, 1},   {-INFINITY, 0xfc00}};
  for (const auto& [value, bits] : known) {
    EXPECT_EQ(to_float16_bits(value), bits);
    EXPECT_EQ(from_float16_bits(bits), value);
  }
  EXPECT_EQ(to_float16_bits(65520), 0x7c00);
  EXPECT_EQ(to_bfloat16_bits(-2.5F), 0xc020);
  const auto check = [](auto narrow, auto widen, uint16_t largest) {
    EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(0x7f800001)))));
    for (uint16_t bits = 0; bits < largest; ++bits) {
      const float middle = std::midpoint(widen(bits), widen(bits + 1));
      ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
      ASSERT_EQ(narrow(middle), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
    }
  };
  check(to_float16_bits, from_float16_bits, 0x7bff);
  check(to_bfloat16_bits, from_bfloat16_bits, 0x7f7f);
}

TEST_F(Gguf, WritesTheBytesThatTheFormatSpecifies) {
  std::vector<float> blocks{-254, 1, -1, 5, 0.9F};
  blocks.resize(64);
  write_gguf_file({{"a", uint32_t{7}}, {"b", std::vector<std::string>{"x"}}, {"c", true}},
                  {{"h", {1}, GgufType::kBf16, [] { return std::vector{1.0F}; }},
                   {"q", {2, 32}, GgufType::kQ8_0, [&] { return blocks; }}},
                  "file");
  std::string expected = "GGUF" + packed(3, int64_t{2}, int64_t{3});
  const auto pad = [&](size_t size) { expected.append(size, '\0'); };
  expected += gguf_string("a") + packed(4, 7) + gguf_string("b") + packed(9, 8, int64_t{1}) + gguf_string("x");
  expected += gguf_string("c") + packed(7, true);
  expected += gguf_string("h") + packed(1, int64_t{1}, 30, int64_t{0});
  expected += gguf_string("q") + packed(2, int64_t{32}, int64_t{2}, 8, int64_t{32});
  pad(192 - expected.size());
  expected += packed(uint16_t{0x3f80});
  pad(30);
  // The first block's scale is 2, and halves round away from zero. The second block is all zeros.
  expected += packed(uint16_t{0x4000}, int8_t{-127}, int8_t{1}, int8_t{-1}, int8_t{3});
  pad(90);
  EXPECT_EQ(read("file"), expected);

  EXPECT_THAT([] { write_gguf_file({}, {{"w", {1}, GgufType::kF16, [] { return std::vector{7e4F}; }}}, "large"); },
              is_refused("w has the value 70000", "bf16"));
}

TEST_F(Gguf, InterleavesTheHeadsOfLlamaButNotOfQwen) {
  const std::string last = "output_norm.weight";
  GgufShapes shapes = gguf_llama_shapes();
  shapes.insert({{"model.layers.0.self_attn.q_proj.bias", {8}},
                 {"model.layers.0.self_attn.k_proj.bias", {4}},
                 {"model.layers.0.self_attn.v_proj.bias", {4}},
                 {"model.layers.0.self_attn.o_proj.bias", {32}}});
  const std::string llama = exported_gguf(gguf_llama_config(R"({"attention_bias": true})"), shapes);
  EXPECT_THAT(StoredTensor(llama, "blk.0.attn_q.weight", last).floats(8, 32),
              ElementsAre(0, 64, 32, 96, 128, 192, 160, 224));
  EXPECT_THAT(StoredTensor(llama, "blk.0.attn_k.bias", last).floats(4), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(StoredTensor(llama, "blk.0.attn_v.weight", last).floats(4, 32), ElementsAre(0, 32, 64, 96));
  EXPECT_THAT(llama, Not(HasSubstr(gguf_string("output.weight"))));

  shapes = gguf_llama_shapes();
  shapes.insert({{"model.layers.0.self_attn.q_norm.weight", {4}}, {"model.layers.0.self_attn.k_norm.weight", {4}}});
  const std::string qwen = exported_gguf(gguf_llama_config(R"({"model_type": "qwen3"})"), shapes);
  EXPECT_THAT(StoredTensor(qwen, "blk.0.attn_k.weight", last).floats(4, 32), ElementsAre(0, 32, 64, 96));
}

TEST_F(Gguf, QuantisesOnlyMatricesWithWholeBlocks) {
  const std::string file = exported_gguf(gguf_llama_config(), gguf_llama_shapes(), GgufType::kQ8_0);
  const auto type_of = [&](const std::string& name) { return StoredTensor(file, name, "output_norm.weight").type; };
  EXPECT_EQ(type_of("blk.0.ffn_up.weight"), 8);
  EXPECT_EQ(type_of("blk.0.ffn_down.weight"), 1);
  EXPECT_EQ(type_of("blk.0.ffn_norm.weight"), 0);
}

TEST_F(Gguf, TransposesTheMatricesOfGpt2) {
  const Json config = Json::parse(
      R"({"model_type": "gpt2", "vocab_size": 300, "n_embd": 2, "n_head": 1, "n_layer": 1, "n_positions": 4})");
  GgufShapes shapes{{"transformer.wte.weight", {300, 2}}, {"transformer.wpe.weight", {4, 2}}};
  for (const auto& [name, shape] : GgufShapes{{"ln_f", {2}},
                                              {"h.0.ln_1", {2}},
                                              {"h.0.ln_2", {2}},
                                              {"h.0.attn.c_attn", {2, 6}},
                                              {"h.0.attn.c_proj", {2, 2}},
                                              {"h.0.mlp.c_fc", {2, 8}},
                                              {"h.0.mlp.c_proj", {8, 2}}}) {
    shapes["transformer." + name + ".weight"] = shape;
    shapes["transformer." + name + ".bias"] = {shape.back()};
  }
  const std::string file = exported_gguf(config, shapes);
  const StoredTensor qkv(file, "blk.0.attn_qkv.weight", "output_norm.bias");
  EXPECT_THAT(qkv.sizes, ElementsAre(2, 6));
  EXPECT_THAT(qkv.floats(5), ElementsAre(0, 6, 1, 7, 2));
  EXPECT_THAT(StoredTensor(file, "position_embd.weight", "output_norm.bias").floats(3), ElementsAre(0, 1, 2));
}

TEST_F(Gguf, RefusesWeightsThatDoNotMatchTheConfig) {
  GgufShapes shapes = gguf_llama_shapes();
  EXPECT_THAT([&] { exported_gguf(gguf_llama_config(R"({"tie_word_embeddings": false})"), shapes); },
              is_refused("no tensor lm_head.weight"));
  EXPECT_THAT([&] { exported_gguf(gguf_llama_config(R"({"head_dim": 8})"), shapes); },
              is_refused("q_proj.weight", "[16, 32]", "[8, 32]"));
  shapes["score.weight"] = {2, 32};
  EXPECT_THAT([&] { exported_gguf(gguf_llama_config(), shapes); }, is_refused("score.weight"));
}

TEST(GgufLayout, ScalesOnlyTheLowFrequenciesOfLlama3) {
  // The three wavelengths are 2π, 20π and 200π, and the middle one fits 2.04 times into the original context.
  const GgufLayout layout = GgufLayout::of(gguf_llama_config(R"({"head_dim": 6, "rope_theta": 1000, "rope_scaling":
      {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
       "original_max_position_embeddings": 128}})"));
  EXPECT_THAT(layout.rope_divisors, ElementsAre(1, ::testing::FloatNear(2.339F, 1e-3F), 8));
}

TEST(GgufLayout, RefusesByNameWhatLlamaCppCannotHonour) {
  const std::vector<std::pair<std::string, std::string>> changes{
      {R"({"model_type": "bert"})", "model_type"},
      {R"({"hidden_act": "gelu"})", "hidden_act"},
      {R"({"num_attention_heads": 0})", "num_attention_heads"},
      {R"({"model_type": "mistral", "sliding_window": 8191})", "sliding_window"},
      {R"({"model_type": "qwen3", "use_sliding_window": true, "max_window_layers": 0})", "sliding_window"},
      {R"({"model_type": "qwen3", "attention_bias": true})", "attention_bias"},
      {R"({"model_type": "qwen2"})", "head_dim"},
      {R"({"model_type": "qwen3", "rope_scaling": {"rope_type": "llama3"}})", "rope_scaling.rope_type"},
      {R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "rope_scaling.type"},
      {R"({"rope_scaling": {"rope_type": "yarn", "factor": 2, "beta_fast": 16}})", "rope_scaling.beta_fast"},
      {R"({"rope_parameters": {"rope_type": "yarn", "factor": 2, "attention_factor": 1}})", "attention_factor"}};
  for (const auto& [change, name] : changes) {
    const Json config = gguf_llama_config(change);
    EXPECT_THAT([&] { GgufLayout::of(config); }, is_refused(name, "llama.cpp")) << change;
  }
  for (const std::string change :
       {R"({"model_type": "mistral", "sliding_window": null})", R"({"model_type": "mistral", "sliding_window": 8192})",
        R"({"model_type": "qwen3", "sliding_window": 16, "max_window_layers": 0})"})
    EXPECT_NO_THROW(GgufLayout::of(gguf_llama_config(change))) << change;
}

TEST(GgufVocabulary, DescribesAByteLevelTokenizer) {
  Bpe::Files files = small_bpe_files();
  files["generation_config.json"] = R"({"eos_token_id": 297})";
  const Bpe tokenizer(files, "model");
  const GgufMetadata keys = gguf_vocabulary(tokenizer, 301);
  EXPECT_EQ(std::get<std::string>(keys.at("tokenizer.ggml.pre")), "gpt-2");
  EXPECT_EQ(std::get<std::vector<std::string>>(keys.at("tokenizer.ggml.merges")).at(0), "Ġ t");
  EXPECT_EQ(std::get<std::vector<std::string>>(keys.at("tokenizer.ggml.tokens")).at(300), "[PAD300]");
  const auto& types = std::get<std::vector<int32_t>>(keys.at("tokenizer.ggml.token_type"));
  EXPECT_THAT(std::vector(types.begin() + 296, types.end()), ElementsAre(1, 3, 3, 3, 5));
  EXPECT_EQ(std::get<uint32_t>(keys.at("tokenizer.ggml.eos_token_id")), 299);
  EXPECT_EQ(std::get<uint32_t>(keys.at("tokenizer.ggml.eot_token_id")), 297);
  EXPECT_FALSE(std::get<bool>(keys.at("tokenizer.ggml.add_bos_token")));
  EXPECT_EQ(std::get<std::string>(keys.at("tokenizer.chat_template")), tokenizer.chat_template());
  EXPECT_THAT([&] { gguf_vocabulary(tokenizer, 299); }, is_refused("300 tokens", "299 rows"));
}

TEST(GgufVocabulary, ScoresThePiecesOfASentencePieceTokenizer) {
  const GgufMetadata keys = gguf_vocabulary(Bpe({{"tokenizer.json", byte_fallback_json().dump()}}, "model"), 265);
  EXPECT_EQ(std::get<std::string>(keys.at("tokenizer.ggml.model")), "llama");
  const auto& scores = std::get<std::vector<float>>(keys.at("tokenizer.ggml.scores"));
  EXPECT_THAT(std::vector(scores.begin() + 262, scores.end()), ElementsAre(-2, 0, -1));
  const auto& types = std::get<std::vector<int32_t>>(keys.at("tokenizer.ggml.token_type"));
  EXPECT_THAT(std::vector(types.begin() + 255, types.begin() + 260), ElementsAre(6, 2, 3, 3, 1));
  EXPECT_TRUE(std::get<bool>(keys.at("tokenizer.ggml.add_bos_token")));
  EXPECT_TRUE(std::get<bool>(keys.at("tokenizer.ggml.add_space_prefix")));
}

TEST(GgufVocabulary, NamesTheSplittingRuleOrRefuses) {
  const auto rule = [](const Json& first, bool uses_regex, bool ignores_merges = false) {
    Bpe::Files files = small_bpe_files();
    Json tokenizer = Json::parse(files.at("tokenizer.json"));
    tokenizer["model"]["ignore_merges"] = ignores_merges;
    tokenizer["pre_tokenizer"]["use_regex"] = uses_regex;
    tokenizer["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {first, tokenizer["pre_tokenizer"]}}};
    files["tokenizer.json"] = tokenizer.dump();
    return std::get<std::string>(gguf_vocabulary(Bpe(files, "model"), 300).at("tokenizer.ggml.pre"));
  };
  const auto words = [](const std::string& digits) {
    const std::string regex = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})" + digits +
                              R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    return Json{{"type", "Split"}, {"pattern", {{"Regex", regex}}}, {"behavior", "Isolated"}};
  };
  EXPECT_EQ(rule({{"type", "Digits"}, {"individual_digits", true}}, true), "smollm");
  EXPECT_EQ(rule(words(""), false), "qwen2");
  EXPECT_EQ(rule(words("{1,3}"), false, true), "llama-bpe");
  EXPECT_THAT([&] { rule(words("{1,2}"), false); }, is_refused("tokenizer.json of model", "pre_tokenizer", "{1,2}"));
}

}  // namespace
}  // namespace stoker::test

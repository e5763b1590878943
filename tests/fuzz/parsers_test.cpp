#include <torch/csrc/jit/serialization/pickle.h>

#include "stoker/base/log.h"
#include "stoker/base/process.h"
#include "stoker/base/random.h"
#include "stoker/formats/location.h"
#include "stoker/formats/tables/table.h"
#include "stoker/formats/tfrecord.h"
#include "stoker/formats/yaml.h"
#include "stoker/runtime/tensor_file.h"
#include "stoker/text/chat_template.h"
#include "tests/fuzz/targets.h"
#include "tests/support/bpe_files.h"
#include "tests/support/checks.h"
#include "tests/support/parquet.h"
#include "tests/support/pictures.h"
#include "tests/support/scratch.h"
#include "tests/support/tensor_files.h"
#include "tests/support/tokenizer_json.h"

namespace stoker::test {
namespace {

using Parsers = InScratchFolder;
using namespace std::string_literals;

/// As LibTorch writes one.
std::string state_dict(const NamedTensors& tensors) {
  const c10::Dict<std::string, at::Tensor> dict;
  for (const auto& [name, tensor] : tensors) dict.insert(name, tensor);
  const std::vector<char> bytes = torch::jit::pickle_save(dict);
  return {bytes.begin(), bytes.end()};
}

/// In the format from before the zip files: `w` is the bytes 1 to 4, as two rows that are then transposed.
const std::string kOlderStateDict =
    "\x80\2K\1.\x80\2K\1.\x80\2}.\x80\2ccollections\nOrderedDict\n)R(U\1wctorch._utils\n_rebuild_tensor_v2\nq\0"
    "((U\7storagectorch\nByteStorage\nU\1kU\3cpuK\4NtQK\0K\2K\2\x86K\1K\2\x86\x89}tRu.\x80\2]U\1ka.\4\0\0\0\0\0\0\0\1\2\3\4"s;

/// A Unigram tokenizer, and a character map in SentencePiece's format that replaces `a` with `b`.
std::string unigram_files() {
  std::array<uint32_t, 1 + 98> words{4 * 98};
  words[1 + 'a'] = 'a' | 1U << 8 | 1U << 10;
  words[1 + ('a' ^ 1)] = 1U << 31;
  return R"({"added_tokens": [{"id": 1, "content": "<s>"}], "normalizer": {"type": "Strip"},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
    "model": {"unk_id": 0, "vocab": [["<unk>", 0], ["<s>", 0], ["▁", -1], ["▁a", -2], ["b", -3]]}})" +
         "\0"s + std::string(reinterpret_cast<const char*>(words.data()), sizeof words) + "b\0"s;
}

/// A graph with a parameter, a dynamic size and a `no_grad` region, and the list of its stored tensors.
std::string exported_program_files() {
  const std::string tensor =
      R"({"dtype": 7, "layout": 7, "requires_grad": true, "sizes": [{"as_int": 2}], "strides": [{"as_int": 1}], "storage_offset": {"as_int": 0}})";
  return R"({"schema_version": {"major": 8, "minor": 20}, "range_constraints": {"s": {"max_val": 9}}, "graph_module": {
    "signature": {"input_specs": [{"parameter": {"arg": {"name": "p"}, "parameter_name": "a.b"}}, {"user_input": {"arg": {"as_tensor": {"name": "x"}}}}],
      "output_specs": [{"user_output": {"arg": {"as_tensor": {"name": "z"}}}}]},
    "graph": {"nodes": [{"target": "torch.ops.aten.f.default", "metadata": {"nn_module_stack": "a,b,c"},
        "inputs": [{"name": "a", "arg": {"as_sym_ints": [{"as_int": 1}]}}, {"name": "b", "arg": {"as_floats": ["NaN", 1.5]}},
          {"name": "c", "arg": {"as_optional_tensors": [{"as_none": true}]}}, {"name": "d", "arg": {"as_memory_format": 2}}],
        "outputs": [{"as_sym_int": {"as_name": "n"}}, {"as_tensors": [{"name": "y"}]}]},
      {"target": "torch.ops.higher_order.wrap_with_set_grad_enabled", "outputs": [{"as_tensor": {"name": "z"}}],
        "inputs": [{"arg": {"as_bool": false}}, {"arg": {"as_graph": {"graph": {"nodes": [], "inputs": [{"as_tensor": {"name": "i"}}],
          "outputs": [{"as_tensor": {"name": "i"}}]}}}}, {"arg": {"as_tensor": {"name": "y"}}}]}],
      "tensor_values": {"x": {"dtype": 5, "layout": 7, "strides": [{"as_int": 1}], "sizes": [{"as_expr": {"expr_str": "s", "hint": {"as_int": 3}}}]},
        "p": )" +
         tensor + R"(, "y": )" + tensor + "}}}}" + '\0' +
         R"({"config": {"a.b": {"path_name": "w", "use_pickle": false, "tensor_meta": )" + tensor + "}}}";
}

/// Files that each target takes.
std::multimap<std::string, std::string> seeds() {
  const at::Tensor pixels = gradient_picture(9, 14);
  save_tensors("t", {{"a", at::ones({2, 3})}, {"b", at::ones({}, at::kLong)}});
  const std::string example = "\n\x0e\n\x0c\n\1a\x12\7\x1a\5\n\3\1\2\3";
  Json tokenizer = tokenizer_json({"a", "##a"});
  tokenizer["added_tokens"] = Json::array({{{"id", 7}, {"content", "covid"}, {"normalized", true}}});
  return {
      {"recipe", "model: &m {type: b, n: 1_000}\nhooks.0.x: *m\nd: 2 epochs\ns: 4 GB\nl:\n  - 1e-3\n  - \"~/é\"\n"},
      {"image", jpeg(pixels, 6)},
      {"image", png(pixels)},
      {"image", webp(pixels)},
      {"image", bmp(pixels)},
      {"image", tiff(pixels)},
      {"image", tiff(pixels.to(at::kUInt16))},
      {"image", png(pixels.to(at::kUInt16))},
      {"image", png(pixels.narrow(2, 0, 2))},
      {"weights", read("t")},
      {"weights", state_dict({{"a", at::ones({2, 3}).t()}})},
      {"weights", kOlderStateDict},
      {"records", mnist_files(2, 2, 4).begin()->second},
      {"records", std::string(3073, '\1')},
      {"records", example},
      {"records", gzip(tfrecord::frame(example))},
      {"table", "\ufefftitle\r\ntext;label\r\n\"a;\"\"b\"\"\n\";1\r\n"},
      {"table", R"({"text": "a", "label": 1, "more": [{}]})"},
      {"table", "[{\"text\": \"a\\\"]\",\n\"label\": null}, {\"more\": {\"text\": 1.5}, \"label\": true}]"},
      {"table", utf16(u"\ufefftext\tlabel\r\"a\rb\"\t\"\"\"\"\r")},
      {"table", parquet({{"text", {"a", "b"}}, {"label", {"c", "c"}}})},
      {"tokenizer", tokenizer.dump()},
      {"bpe", small_bpe_files().at("tokenizer.json") + '\0' + small_bpe_files().at("tokenizer_config.json")},
      {"bpe", byte_fallback_json().dump()},
      {"tagged", "-DOCSTART- O\n\n# text\n(@é,) B-a\r\nb I-a\n\n['c', S-b]\n"},
      {"unigram", unigram_files()},
      {"pt2", exported_program_files()},
      {"template", ChatTemplate::kDefault},
      {"chats",
       R"({"system": "s", "conversations": [{"from": "human", "value": "a"}, {"role": "assistant", "content": [{"text": "b"}]}]})"},
      {"chats", "instruction,input,output,chosen\na,b,c,d\n"},
      {"text", "text\tlabel\n[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nÉa, 1.5 &amp; 中\tb\r\n"}};
}

std::string mutated(std::string bytes, Random random) {
  for (int64_t change = random.below(0, 3); change >= 0 && !bytes.empty(); --change) {
    const Random draws = random.fork(change);
    const auto place = static_cast<size_t>(draws.below(0, std::ssize(bytes)));
    const auto length = static_cast<size_t>(draws.below(1, 9));
    bytes.replace(place, draws.below(2, 3) == 0 ? 1 : length, length, static_cast<char>(draws.bits(3)));
  }
  return bytes;
}

/// `./dev fuzz` starts from the same files, which this writes to STOKER_FUZZ_CORPUS.
TEST_F(Parsers, TakeGoodFilesAndThrowOnlyInputErrorsAtDamagedOnes) {
  const std::string corpus = environment_variable("STOKER_FUZZ_CORPUS");
  log::set_muted(true);
  for (int64_t number = 0; const auto& [name, bytes] : seeds()) {
    ++number;
    if (!corpus.empty()) write(fs::path(corpus) / name / std::to_string(number), bytes);
    EXPECT_NO_THROW(fuzz_targets().at(name)(bytes)) << name << number;
    for (int64_t i = 0; i < 200; ++i) {
      try {
        fuzz_targets().at(name)(mutated(bytes, Random(number).fork(i)));
      } catch (const InputError& error) {
        EXPECT_STRNE(error.what(), "");
      }
    }
  }
  log::set_muted(false);
}

TEST_F(Parsers, RefuseWhatWouldExhaustTheStackOrMemory) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  write("deep.json", R"({"text": "a", "label": 1, "more": )" + deep + "}");
  EXPECT_THAT([] { read_table("deep.json", {{"text"}}, [](const TableRow& /*row*/) {}); }, is_refused("deep.json:1"));
  EXPECT_THAT([] { read_json_object("deep.json"); }, is_refused("deep.json", "100 levels"));

  std::string dotted = "a";
  std::string repeated = "a: &a " + std::string(100'000, 'x') + "\nb: [*a";
  for (int i = 0; i < 200; ++i) {
    dotted += ".a";
    repeated += ", *a";
  }
  EXPECT_THAT([&] { parse_yaml(dotted + ": 1", "r"); }, is_refused("r:1", "32 levels"));
  EXPECT_THAT([&] { parse_yaml(repeated + "]", "r"); }, is_refused("10.0 MB", "aliases"));
  EXPECT_THAT([] { parse_yaml(",", "r"); }, is_refused("r:1", "stray"));
}

TEST_F(Parsers, RefuseSizesThatAreNoWholeNumbers) {
  for (const std::string sizes : {R"("shape":[1e99],"data_offsets":[0,0])", R"("shape":[0.5],"data_offsets":[0,0])",
                                  R"("shape":[0],"data_offsets":[0,-1e99])"}) {
    const std::string header = R"({"a":{"dtype":"U8",)" + sizes + "}}";
    write("t", static_cast<char>(header.size()) + std::string(7, '\0') + header);
    EXPECT_THAT([] { TensorReader::open("t"); }, is_refused("safetensors", "fraction or too large")) << sizes;
  }
}

TEST_F(Parsers, ReadStateDictsOfAnyStridesAndType) {
  const at::Tensor base = at::randn({3, 4, 5, 6});
  const NamedTensors tensors{{"dense", base},
                             {"channels_last", base.contiguous(at::MemoryFormat::ChannelsLast)},
                             {"view", base.slice(1, 1, 3).slice(3, 1, 6, 2)},
                             {"expanded", base[0][0][0].expand({2, 6})},
                             {"half", base.to(at::kBFloat16)},
                             {"scalar", at::full({}, 7, at::kLong)},
                             {"empty", at::ones({0, 2})}};
  write("model.safetensors", state_dict(tensors));
  const auto reader = TensorReader::open("model.safetensors");
  const LazyStateDict feed = state_dict_for(tensors, *reader);
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(at::equal(feed.at(name)(), tensor)) << name;

  write("old", kOlderStateDict);
  const auto older = TensorReader::open("old");
  EXPECT_TRUE(at::equal(load_tensor(*older, *older->find("w")).flatten(), at::tensor({1, 3, 2, 4}).to(at::kByte)));
}

TEST_F(Parsers, NeverRunWhatAStateDictAsksFor) {
  std::string calling = kOlderStateDict;
  write("old", calling.replace(calling.find("U\1w"), 0, "U\1xcos\nsystem\nU\7touch x\x85R"));
  EXPECT_THAT([] { TensorReader::open("old"); }, is_refused("old", "\"x\" is no plain tensor", "state_dict()"));
  EXPECT_FALSE(fs::exists("x"));
  std::string reaching = kOlderStateDict;
  write("old", reaching.replace(reaching.find("K\1K\2\x86\x89"), 2, "K\2"));
  EXPECT_THAT([] { TensorReader::open("old"); }, is_refused("outside its storage"));
}

}  // namespace
}  // namespace stoker::test

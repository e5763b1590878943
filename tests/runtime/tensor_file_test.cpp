#include "stoker/runtime/tensor_file.h"

#include "tests/support/checks.h"
#include "tests/support/scratch.h"
#include "tests/support/tensor_files.h"

namespace stoker::test {
namespace {

using TensorFile = InScratchFolder;

std::string safetensors(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  return length + header + data;
}

TEST_F(TensorFile, RoundTripsAnyTypeAndLayout) {
  const NamedTensors tensors{{"half", at::rand({3}).to(at::kBFloat16)},
                             {"conv", at::rand({2, 3, 4, 5}).contiguous(at::MemoryFormat::ChannelsLast)},
                             {"count", at::scalar_tensor(7, at::kLong)},
                             {"none", at::empty({0, 2})}};
  EXPECT_EQ(save_tensors("t", tensors).value(), crc32c_of("t").value());
  const SafetensorsReader file("t");
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(load_tensor(file, *file.find(name)).equal(tensor)) << name;
}

TEST_F(TensorFile, ReadsTheFormatAsSpecified) {
  write("t", safetensors(R"({"b":{"dtype":"U8","shape":[2,1],"data_offsets":[1,3]}})", "\1\2\3"));
  const SafetensorsReader file("t");
  EXPECT_TRUE(load_tensor(file, file.entries().at(0)).equal(at::tensor({2, 3}, at::kByte).view({2, 1})));
}

TEST_F(TensorFile, RefusesEveryCutAndForgedHeaders) {
  save_tensors("t", {{"a", at::rand({4})}});
  const std::string whole = read("t");
  std::vector<std::string> broken{
      safetensors("[]", ""),
      safetensors(R"({"a":{"dtype":"F32","shape":[4611686018427387904,1],"data_offsets":[0,0]}})", ""),
      safetensors(R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[-4,0]}})", ""),
      safetensors(R"({"a":{"dtype":"F32","shape":"x"}})", ""),
  };
  for (size_t size = 0; size < whole.size(); ++size) broken.push_back(whole.substr(0, size));
  for (const std::string& bytes : broken) {
    write("t", bytes);
    EXPECT_THAT([] { SafetensorsReader("t").entries(); }, is_refused("t is not a whole safetensors file"));
  }
}

TEST_F(TensorFile, AMisfitListsTheNames) {
  save_tensors("t", {{"a", at::ones({2})}, {"b", at::ones({2})}, {"extra", at::ones({1})}});
  const NamedTensors targets{{"a", at::zeros({2})}, {"b", at::zeros({3})}, {"c", at::zeros({1})}};
  EXPECT_THAT([&] { state_dict_for(targets, SafetensorsReader("t")); },
              is_refused("missing: c", "unexpected: extra", "b ([2] for [3])"));
}

TEST_F(TensorFile, ChecksumsMatchTheirPublishedVectors) {
  write("abc", "abc");
  EXPECT_EQ(Crc32c().add("1234").add("56789").hex(), "e3069283");
  EXPECT_EQ(sha256_of("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace stoker::test

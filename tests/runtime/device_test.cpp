#include "stoker/runtime/device.h"

#include "tests/support/runs.h"

namespace stoker::test {
namespace {

using Devices = WithRecipes;

TEST_F(Devices, EachRankOfAHostGetsItsOwnGpu) {
  const auto second_of_two = [](const std::string& choice, int64_t gpus) {
    return recipe({"train.device=" + choice}).train.engine.device.resolve(1, 2, gpus).str();
  };
  EXPECT_EQ(second_of_two("auto", 0), "cpu");
  EXPECT_EQ(second_of_two("auto", 2), "cuda:1");
  EXPECT_EQ(second_of_two("cpu", 2), "cpu");
  EXPECT_EQ(second_of_two("auto", 1), "cuda:0");
  EXPECT_EQ(second_of_two("cuda:4", 8), "cuda:5");
  EXPECT_EQ(second_of_two("[cuda:3, cuda:0]", 4), "cuda:0");
  EXPECT_THAT([&] { second_of_two("cuda:1", 2); }, is_refused("needs 3 GPUs", "fewer ranks"));
  EXPECT_THAT([&] { second_of_two("[cuda:0, cuda:1, cuda:2]", 4); }, is_refused("which has 2; got 3"));
  EXPECT_THAT([&] { second_of_two("[cuda:0, cuda:0]", 4); }, is_refused("different GPUs"));
  EXPECT_THAT([&] { second_of_two("gpu", 4); }, is_refused("train.device must be auto, cpu, cuda"));
}

TEST_F(Devices, AskingForCudaWithoutAGpuSaysSo) {
  const Result result = stoker({"train", "images.yaml", "train.device=cuda"}, {"env", "CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.errors, mentions("train.device is cuda, but", "set it to cpu"));
}

}  // namespace
}  // namespace stoker::test

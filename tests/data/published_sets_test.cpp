#include "stoker/data/images/published_sets.h"

#include <set>

#include "stoker/data/batch_plan.h"
#include "tests/kernels/oracle.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using PublishedSets = InScratchFolder;

template <class Options>
std::unique_ptr<DataSource> open(const fs::path& root, const SplitOptions& splits = {}) {
  Options options;
  options.root = root;
  options.mirror = "none:";  // No test may reach the network.
  options.splits = splits;
  options.transforms.train.clear();
  return options.build({});
}

Batch everything(const DataSource& source, Split split) {
  const auto dataset = source.for_evaluation(split);
  return dataset->load(BatchPlan{dataset->size(), dataset->size()}.slots(0));
}

at::Tensor bytes_of(const std::string& file) {
  return at::tensor(std::vector<uint8_t>(file.begin(), file.end()), at::kByte);
}

TEST_F(PublishedSets, PixelsAndLabelsAreThoseOfTheFiles) {
  write_all("mnist", mnist_files(5, 3, 7));
  write_all("c10", cifar_files(10, 3));
  write_all("c100", cifar_files(100, 3));
  on_each_instruction_set([] {
    const Batch digits = everything(*open<MnistOptions>("mnist"), Split::kTest);
    EXPECT_TRUE(
        digits["images"].equal(bytes_of(read("mnist/t10k-images-idx3-ubyte")).slice(0, 16).view({3, 1, 7, 7}) / 255));
    EXPECT_TRUE(digits["labels"].equal(at::arange(3)));

    const Batch photographs = everything(*open<Cifar100Options>("c100"), Split::kTrain);
    EXPECT_TRUE(photographs["images"].equal(
        bytes_of(read("c100/train.bin")).view({3, -1}).slice(1, 2).view({3, 3, 32, 32}) / 255));
    EXPECT_TRUE(photographs["labels"].equal(99 - at::arange(3)));
    EXPECT_TRUE(everything(*open<Cifar10Options>("c10"), Split::kTrain)["labels"].equal((9 - at::arange(3)).repeat(5)));
  });
}

TEST_F(PublishedSets, AreFoundPackedOrNotAtOrBelowTheRoot) {
  const FileSet mnist = mnist_files(5, 3);
  write_all("plain", mnist);
  for (auto [name, bytes] : std::vector<std::pair<std::string, std::string>>(mnist.begin(), mnist.end())) {
    write("packed/MNIST/raw/" + name + ".gz", gzip(bytes));
    write("misnamed/" + name + ".gz", bytes);  // As a browser leaves it.
    write("dotted/" + name.replace(name.find("-idx"), 1, "."), bytes);
  }
  for (const char* root : {"packed", "packed/MNIST/raw", "misnamed", "dotted"}) {
    EXPECT_EQ(open<MnistOptions>(root)->fingerprint(), open<MnistOptions>("plain")->fingerprint()) << root;
  }

  FileSet nested;
  for (const auto& [name, bytes] : cifar_files(10, 2)) nested["cifar-10-batches-bin/" + name] = bytes;
  write_all("unpacked", nested);
  write("archived/cifar-10-binary.tar.gz", gzip(tar(nested)));
  write("tarred/cifar-10-binary.tar", tar(nested));
  for (const char* root : {"archived", "archived/cifar-10-binary.tar.gz", "tarred"}) {
    EXPECT_EQ(open<Cifar10Options>(root)->fingerprint(), open<Cifar10Options>("unpacked")->fingerprint()) << root;
  }
}

TEST_F(PublishedSets, MnistAndFashionMnistAreNotMistakenForEachOther) {
  write_all("data/FashionMNIST/raw", mnist_files(7, 3));
  EXPECT_THAT([] { open<MnistOptions>("data"); }, is_refused("MNIST is not in"));
  write_all("data/MNIST/raw", mnist_files(5, 3));
  EXPECT_EQ(open<MnistOptions>("data")->for_training()->size(), 5);
  EXPECT_EQ(open<FashionMnistOptions>("data")->for_training()->size(), 7);
}

TEST_F(PublishedSets, ABadMnistFileIsNamedWithItsCause) {
  const FileSet good = mnist_files(5, 3);
  const std::string name = "train-images-idx3-ubyte";
  const std::string& images = good.at(name);
  std::string flipped = gzip(images);
  flipped[flipped.size() / 2] ^= 1;
  const std::vector<std::pair<std::string, std::string>> cases{
      {images.substr(0, 100), "cut short"},
      {"", "cut short"},
      {images + "x", "too long"},
      {"<html>Not found</html>", "not an IDX file of images"},
      {good.at("train-labels-idx1-ubyte"), "not an IDX file of images"},
      {good.at("t10k-images-idx3-ubyte"), "has 3 images, but"},
      {gzip(images).substr(0, 300), "cut short"},
      {flipped, "damaged"},
  };
  write_all("data", good);
  for (const auto& [bytes, cause] : cases) {
    write("data/" + name, bytes);
    EXPECT_THAT([] { open<MnistOptions>("data"); }, is_refused(name, cause));
  }
  fs::remove("data/" + name);
  EXPECT_THAT([] { open<MnistOptions>("data"); }, is_refused("lacks " + name));
}

TEST_F(PublishedSets, ABadCifarFileIsNamedWithItsCause) {
  const FileSet good = cifar_files(10, 2);
  write_all("data", good);
  write("data/data_batch_3.bin", good.at("data_batch_3.bin").substr(0, 5000));
  EXPECT_THAT([] { open<Cifar10Options>("data"); }, is_refused("data_batch_3.bin", "cut short"));
  write("data/data_batch_3.bin", std::string(3073, '\x2a'));
  EXPECT_THAT([] { open<Cifar10Options>("data"); }, is_refused("data_batch_3.bin", "record 0", "label 42"));
  write("cut/cifar-10-binary.tar", tar(good).substr(0, 9000));
  EXPECT_THAT([] { open<Cifar10Options>("cut"); }, is_refused("cifar-10-binary.tar", "cut short"));
}

TEST_F(PublishedSets, ClassNamesAreReadAsEditorsSaveThem) {
  write_all("data", cifar_files(10, 1));
  write("data/batches.meta.txt",
        "\xef\xbb\xbf"
        "été\r\nb \r\n\r\nc\rd\ne\nf\ng\nh\ni\nj");
  EXPECT_EQ(open<Cifar10Options>("data")->schema()["classes"],
            Json({"été", "b", "c", "d", "e", "f", "g", "h", "i", "j"}));
}

TEST_F(PublishedSets, AHoldoutPartsTheTrainingSamplesAndSparesTheTestOnes) {
  write_all("data", mnist_files(50, 7));
  const auto source = open<MnistOptions>("data", {.holdout = 0.2});
  const at::Tensor train = everything(*source, Split::kTrain)["images"];
  const at::Tensor held_out = everything(*source, Split::kEval)["images"];
  EXPECT_EQ(held_out.size(0), 10);
  EXPECT_EQ(train.size(0), 40);
  EXPECT_EQ(
      std::get<0>(at::unique_dim(at::cat({train, held_out, everything(*source, Split::kTest)["images"]}), 0)).size(0),
      57);

  const auto limited = open<MnistOptions>("data", {.limit = {.train = 6, .eval = 99}, .holdout = 0.2});
  const Batch few = everything(*limited, Split::kTrain);
  EXPECT_EQ(std::get<0>(at::unique_dim(at::cat({train, few["images"]}), 0)).size(0), 40);
  EXPECT_EQ(std::get<0>(at::unique_dim(few["labels"], 0)).size(0), 6) << "each is of another class";
  EXPECT_TRUE(everything(*limited, Split::kEval)["images"].equal(held_out));
}

}  // namespace
}  // namespace stoker::test

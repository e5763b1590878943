#include <algorithm>
#include <array>

#include "stoker/data/images/image_records.h"
#include "stoker/data/images/published_sets.h"
#include "stoker/data/images/transforms.h"
#include "stoker/data/published_files.h"
#include "stoker/formats/idx.h"

namespace stoker {
namespace {

constexpr std::array kMnistFiles{"train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte",
                                 "t10k-labels-idx1-ubyte"};

std::vector<Publication::Download> mnist_downloads(const std::vector<std::string>& checksums) {
  std::vector<Publication::Download> files;
  files.reserve(kMnistFiles.size());
  for (size_t i = 0; i < kMnistFiles.size(); ++i) files.push_back({std::string(kMnistFiles[i]) + ".gz", checksums[i]});
  return files;
}

bool is_mnist_variant(const std::string& folder) {
  return std::ranges::any_of(std::array{"kmnist", "emnist", "qmnist"},
                             [&](const char* name) { return folder.find(name) != std::string::npos; });
}

std::vector<ImageRecords::Record> read_mnist_part(const DataFile& image_file, const DataFile& label_file,
                                                  ImageRecords& set) {
  const IdxArray images = parse_idx(*image_file.bytes, 3, image_file.name);
  const IdxArray labels = parse_idx(*label_file.bytes, 1, label_file.name);
  const Size size{images.shape[1], images.shape[2]};
  if (images.shape[0] != labels.shape[0]) {
    throw InputError("{} has {} images, but {} has {} labels; get both from the same place", image_file.name,
                     images.shape[0], label_file.name, labels.shape[0]);
  }
  if (set.size.area() != 0 && size != set.size) {
    throw InputError("{} has images of {}, but the training images are {}; get both from the same place",
                     image_file.name, size.str(), set.size.str());
  }
  set.size = size;
  set.files.insert(set.files.end(), {image_file.bytes, label_file.bytes});

  const auto area = static_cast<size_t>(size.area());
  std::vector<ImageRecords::Record> records;
  for (size_t i = 0; i < labels.data.size(); ++i) {
    const int64_t label = static_cast<unsigned char>(labels.data[i]);
    if (label >= std::ssize(set.classes)) {
      throw InputError("{}: label {} is {}, but labels go from 0 to {}; the file is damaged or of another set",
                       label_file.name, i, label, set.classes.size() - 1);
    }
    records.push_back({label, images.data.substr(i * area, area)});
  }
  return records;
}

std::unique_ptr<DataSource> read_mnist(const Publication& publication, std::vector<std::string> classes,
                                       const PublishedSetOptions& options, const DataSource::Context& context) {
  const auto files = read_published(publication, options.root, options.mirror);
  ImageRecords set{.channels = 1, .classes = std::move(classes)};
  set.train = read_mnist_part(files.at(kMnistFiles[0]), files.at(kMnistFiles[1]), set);
  set.test = read_mnist_part(files.at(kMnistFiles[2]), files.at(kMnistFiles[3]), set);
  return make_image_source(std::move(set), options.splits, options.transforms, context);
}

}  // namespace

MnistOptions::MnistOptions() { transforms.train = {Normalize({0.1307}, {0.3081})}; }

std::unique_ptr<DataSource> MnistOptions::build(const DataSource::Context& context) const {
  const Publication mnist{
      .title = "MNIST",
      .folder = "mnist",
      .url = "https://storage.googleapis.com/cvdf-datasets/mnist",  // The authors' own site no longer serves it.
      .downloads = mnist_downloads({"440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                                    "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                                    "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                                    "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"}),
      .files = {kMnistFiles.begin(), kMnistFiles.end()},
      .is_another_set =
          [](const std::string& folder) {
            return folder.find("fashion") != std::string::npos || is_mnist_variant(folder);
          },
  };
  return read_mnist(mnist, {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}, *this, context);
}

FashionMnistOptions::FashionMnistOptions() { transforms.train = {Normalize({0.2860}, {0.3530})}; }

std::unique_ptr<DataSource> FashionMnistOptions::build(const DataSource::Context& context) const {
  const Publication fashion{
      .title = "Fashion-MNIST",
      .folder = "fashion-mnist",
      .url = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion",
      .downloads = mnist_downloads({"3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
                                    "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
                                    "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
                                    "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"}),
      .files = {kMnistFiles.begin(), kMnistFiles.end()},
      .debian_package = "dataset-fashion-mnist",
      .is_another_set =
          [](const std::string& folder) {
            return folder.find("mnist") != std::string::npos && folder.find("fashion") == std::string::npos;
          },
  };
  return read_mnist(
      fashion,
      {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"}, *this,
      context);
}

}  // namespace stoker

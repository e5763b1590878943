#include "stoker/formats/cifar.h"

#include "stoker/base/text.h"
#include "stoker/data/images/image_records.h"
#include "stoker/data/images/published_sets.h"
#include "stoker/data/images/transforms.h"
#include "stoker/data/published_files.h"
#include "stoker/formats/text_file.h"

namespace stoker {
namespace {

constexpr Size kCifarSize{kCifarSide, kCifarSide};
constexpr auto kCifarUrl = "https://www.cs.toronto.edu/~kriz";

/// Reads a file with one class name on each line.
std::vector<std::string> read_class_names(const DataFile& file, int64_t classes) {
  std::vector<std::string> names;
  for (LineReader lines(file.name, [rest = *file.bytes]() mutable { return std::exchange(rest, {}); }, {});
       const auto line = lines.next();) {
    for (const std::string& name : split(*line, '\r')) {
      if (!trim(name).empty()) names.emplace_back(trim(name));
    }
  }
  if (std::ssize(names) != classes) {
    throw InputError("{} must name {} classes, one a line, and has {} lines; mend or delete it", file.name, classes,
                     names.size());
  }
  return names;
}

/// Reads CIFAR-10 or CIFAR-100. The publication's last file is the test part, and its optional file names the classes.
std::unique_ptr<DataSource> read_cifar(const Publication& publication, std::vector<std::string> classes,
                                       const PublishedSetOptions& options, const DataSource::Context& context) {
  const auto files = read_published(publication, options.root, options.mirror);
  const int64_t class_count = std::ssize(classes);
  const auto names = files.find(publication.optional_files.front());
  ImageRecords set{kCifarChannels, kCifarSize,
                   names == files.end() ? std::move(classes) : read_class_names(names->second, class_count)};

  const DataFile& first = files.at(publication.files.front());
  for (const std::string& name : publication.files) {
    const DataFile& file = files.at(name);
    const bool is_test = name == publication.files.back();
    for (const CifarRecord& record : parse_cifar(*file.bytes, class_count, file.name)) {
      (is_test ? set.test : set.train).push_back({record.label, record.planes});
    }
    if (!is_test && file.bytes->size() != first.bytes->size()) {
      throw InputError("{} and {} differ in size, unlike the published files, so one is cut short; get whole copies",
                       file.name, first.name);
    }
    set.files.push_back(file.bytes);
  }
  return make_image_source(std::move(set), options.splits, options.transforms, context);
}

}  // namespace

Cifar10Options::Cifar10Options() {
  transforms.train = {RandomCrop(kCifarSize, 4), HorizontalFlip(),
                      Normalize({0.4914, 0.4822, 0.4465}, {0.2470, 0.2435, 0.2616})};
}

std::unique_ptr<DataSource> Cifar10Options::build(const DataSource::Context& context) const {
  const Publication cifar10{
      .title = "CIFAR-10 (binary version)",
      .folder = "cifar-10-batches-bin",
      .url = kCifarUrl,
      .downloads = {{"cifar-10-binary.tar.gz", "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}},
      .files = {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin",
                "test_batch.bin"},
      .optional_files = {"batches.meta.txt"},
  };
  return read_cifar(cifar10, {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"},
                    *this, context);
}

Cifar100Options::Cifar100Options() {
  transforms.train = {RandomCrop(kCifarSize, 4), HorizontalFlip(),
                      Normalize({0.5071, 0.4865, 0.4409}, {0.2673, 0.2564, 0.2762})};
}

std::unique_ptr<DataSource> Cifar100Options::build(const DataSource::Context& context) const {
  const Publication cifar100{
      .title = "CIFAR-100 (binary version)",
      .folder = "cifar-100-binary",
      .url = kCifarUrl,
      .downloads = {{"cifar-100-binary.tar.gz", "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"}},
      .files = {"train.bin", "test.bin"},
      .optional_files = {"fine_label_names.txt"},
  };
  std::vector<std::string> numbers(100);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::to_string(i);
  return read_cifar(cifar100, std::move(numbers), *this, context);
}

}  // namespace stoker

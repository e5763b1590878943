#include "stoker/data/images/image_folder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "stoker/base/log.h"
#include "stoker/base/text.h"
#include "stoker/data/images/image_files.h"
#include "stoker/data/images/transforms.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/images/class_folders.h"

namespace stoker {
namespace {

constexpr double kUsualHoldout = 0.1;

/// Moves that share of each class into the result, but never a class's last image. No seed plays a part.
ClassFolders hold_out(ClassFolders& train, double share) {
  ClassFolders held{train.root};
  for (auto& [name, files] : train.files) {
    const int64_t size = std::ssize(files);
    const int64_t count = std::min(size - 1, std::max<int64_t>(1, std::llround(share * static_cast<double>(size))));
    const Random order = Random(0).fork("holdout").fork(name);
    std::vector<std::string> kept;
    for (int64_t i = 0; std::string& file : files)
      (order.permute(i++, size) < count ? held.files[name] : kept).push_back(std::move(file));
    files = std::move(kept);
  }
  if (held.files.empty())
    throw InputError("{} has one image of each class, which leaves none to evaluate on; add more", train.root.string());
  return held;
}

/// Interleaved, so that the first images have the classes in the shares that all have.
std::vector<ImageFiles::Item> items_of(const ClassFolders& folders, const std::vector<std::string>& classes) {
  std::vector<std::pair<double, ImageFiles::Item>> placed;
  for (const auto& [name, files] : folders.files) {
    const auto known = std::ranges::lower_bound(classes, name);
    if (known == classes.end() || *known != name) {
      throw InputError("{} is a class without training images; {}", (folders.root / name).string(),
                       suggest(name, classes));
    }
    for (size_t i = 0; i < files.size(); ++i) {
      placed.push_back({(static_cast<double>(i) + 0.5) / static_cast<double>(files.size()),
                        {known - classes.begin(), name + "/" + files[i]}});
    }
  }
  std::ranges::stable_sort(placed, {}, [](const auto& one) { return one.first; });
  std::vector<ImageFiles::Item> items;
  items.reserve(placed.size());
  for (auto& [place, item] : placed) items.push_back(std::move(item));
  return items;
}

/// By `Split`.
std::array<ClassFolders, 3> list_splits(const fs::path& root, std::optional<double> holdout) {
  const SplitFolders folders = find_split_folders(root);
  ClassFolders train = list_class_folders(folders.train);
  const auto given = folders.validation ? folders.validation : folders.test;
  if (!holdout && !given)
    log::info("{} has no val or test folder, so a tenth of each class is held out for evaluation", root.string());
  ClassFolders eval = holdout || !given ? hold_out(train, holdout.value_or(kUsualHoldout)) : list_class_folders(*given);

  // A competition's test folder has no labels.
  const auto has_classes = [](const fs::path& folder) {
    return std::ranges::any_of(fs::directory_iterator(folder), [](const auto& entry) { return entry.is_directory(); });
  };
  const auto unseen = folders.test && has_classes(*folders.test) ? folders.test : folders.validation;
  ClassFolders test = unseen && *unseen != eval.root ? list_class_folders(*unseen) : eval;
  return {std::move(train), std::move(eval), std::move(test)};
}

}  // namespace

ImageFolderOptions::ImageFolderOptions() {
  transforms.train = {RandomResizedCrop({224, 224}), HorizontalFlip(),
                      Normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})};
}

void ImageFolderOptions::describe(Fields& fields) {
  fields.add("root", root, "Holds the class folders, or train and val or test, which each do").required().may_change();
  splits.describe(fields);
  fields.add("transforms", transforms, "");
  fields.add("skip_unreadable", skip_unreadable, "Count a damaged file and go on without it").may_change();
  fields.add("cache", cache, "Keep the decoded images in memory, shrunk to at most this short side")
      .or_word("none")
      .at_least(1)
      .at_most(kMaxImageSide);
}

std::unique_ptr<DataSource> ImageFolderOptions::build(const DataSource::Context& /*context*/) const {
  if (!fs::is_directory(root)) throw OptionError("root", "must be a folder, and {} is none", root.string());
  const std::array<ClassFolders, 3> parts = list_splits(root, splits.holdout);
  ImageSet set{.channels = 3, .epoch_size = splits.epoch_size};
  for (const auto& [name, files] : parts.front().files) set.classes.push_back(name);
  if (set.classes.size() < 2) {
    throw OptionError("root", "must hold a folder for each of at least two classes; {} has images only in {}",
                      parts.front().root.string(), set.classes.front());
  }

  Crc32c names;  // Reading all the contents would take as long as an epoch.
  const std::array limits{splits.limit.train, splits.limit.eval, splits.limit.test};
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<ImageFiles::Item> items = items_of(parts[i], set.classes);
    items.resize(static_cast<size_t>(std::min(std::ssize(items), limits[i].value_or(std::ssize(items)))));
    for (const ImageFiles::Item& item : items) names.add(item.path);
    std::vector<int64_t> all(items.size());
    std::iota(all.begin(), all.end(), 0);
    const auto files =
        std::make_shared<ImageFiles>(parts[i].root, std::move(items), ImageFiles::Handling{skip_unreadable, cache});
    std::ranges::copy(files->sample_sizes(), std::back_inserter(set.sizes));
    set.splits[i] = {files, std::move(all)};
  }
  if (set.sizes.empty()) throw OptionError("root", "must hold images, and none that were tried can be read");
  set.fingerprint = names.hex();
  return make_image_source(std::move(set), transforms);
}

}  // namespace stoker

#include "stoker/data/images/image_folder.h"

#include <algorithm>
#include <functional>

#include "stoker/base/text.h"
#include "stoker/data/images/labelled_pictures.h"
#include "stoker/data/images/picture_reader.h"
#include "stoker/data/images/transforms.h"
#include "stoker/formats/images/split_folders.h"

namespace stoker {
namespace {

using Pictures = std::shared_ptr<const LabelledPictures>;

/// Applies a split's limit, and interleaves the classes so that batches contain all of them even without shuffling.
Subset limit_and_interleave(const SplitPlan& plan, Split split, const Pictures& pictures, const Subset& subset) {
  return plan.limit(split, Subset(interleave_classes(subset.indices(), pictures->labels)), pictures->labels);
}

/// Lists and checks the folders of one `image_folder`.
class FolderSet {
 public:
  FolderSet(ImageFolderOptions options, const DataSource::Context& context)
      : options_(std::move(options)),
        is_format_1_(began_in_format_1(context.saved)),
        folders_(is_format_1_
                     ? find_split_folders_of_format_1(options_.root)
                     : find_split_folders(options_.root,
                                          known_classes(options_.classes, context).value_or(ClassList({})).names())) {
    const ClassFolders listed = list(folders_.train);
    const std::optional<ClassList> known = known_classes(options_.classes, context);
    classes_ = known ? *known : classes_in(folders_.train, listed);
    train_ = std::make_shared<LabelledPictures>(folders_.train, listed, classes_, may_skip());
  }

  const SplitFolders& folders() const { return folders_; }
  const Pictures& train() const { return train_; }
  Pictures read(const fs::path& folder) const {
    return std::make_shared<LabelledPictures>(folder, list(folder), classes_, may_skip());
  }

  /// Throws `Unlabelled` for a competition's test folder, which holds its images directly or in one subfolder such as
  /// `images`.
  Pictures read_test() const {
    const fs::path folder = folders_.test.value_or("");
    const ClassFolders listed = list(folder);
    if (listed.empty() || (listed.size() == 1 && !classes_.find(listed.begin()->first)))
      throw Unlabelled("{} has no folders that are named for the classes", folder.string());
    return std::make_shared<LabelledPictures>(folder, listed, classes_, may_skip());
  }

  std::optional<Colour> background() const { return is_format_1_ ? std::nullopt : std::optional(options_.background); }

  std::shared_ptr<ImageFiles> files_of(const Pictures& pictures, const Subset& subset) const {
    std::vector<ImageFiles::Item> items;
    for (const int64_t index : subset.indices()) items.push_back(pictures->items[static_cast<size_t>(index)]);
    return std::make_shared<ImageFiles>(pictures->root, std::move(items),
                                        ImageFiles::Handling{options_.skip_unreadable, options_.cache, background()});
  }

 private:
  bool may_skip() const { return options_.skip_unreadable || is_format_1_; }

  ClassFolders list(const fs::path& folder) const {
    ClassFolders listed = list_class_folders(folder);
    if (folders_.test && folder == options_.root) listed.erase(folders_.test->filename());
    if (!is_format_1_) return listed;
    // Format 1 did not read TIFF.
    for (auto& [name, pictures] : listed)
      std::erase_if(pictures.readable, [](const std::string& path) {
        return matches("*.tif", lowercase(path)) || matches("*.tiff", lowercase(path));
      });
    std::erase_if(listed, [](const auto& named) { return named.second.readable.empty(); });
    return listed;
  }

  ImageFolderOptions options_;
  bool is_format_1_;
  SplitFolders folders_;
  ClassList classes_{{}};
  Pictures train_;
};

/// Returns the fingerprint as format 1 computed it, from the file names in all three splits. If there was no test
/// folder, format 1 used the validation images in its place.
std::string fingerprint_in_format_1(const FolderSet& set, const SplitPlan& plan, const Subset& train,
                                    const Pictures& eval, const Subset& unlimited_eval) {
  const auto& [train_folder, validation, test] = set.folders();
  const std::optional<fs::path> unseen = test && !list_subfolders(*test).empty() ? test : validation;
  const Pictures third = unseen && *unseen != eval->root ? set.read(*unseen) : eval;
  Crc32c names;
  set.train()->add_names(train, names);
  eval->add_names(limit_and_interleave(plan, Split::kEval, eval, unlimited_eval), names);
  third->add_names(limit_and_interleave(plan, Split::kTest, third, third == eval ? unlimited_eval : third->all()),
                   names);
  return names.hex();
}

/// Returns "NAMES-CONTENTS". The first checksum covers the file names, so it tells whether a holdout has the same
/// members.
std::string folder_fingerprint(const std::vector<Pictures>& parts, const fs::path& ignored) {
  Crc32c names;
  Crc32c contents;
  for (const Pictures& pictures : parts) {
    pictures->add_names(pictures->all(), names);
    add_contents(pictures->root, pictures->items, ignored, contents);
  }
  return names.hex() + "-" + contents.hex();
}

}  // namespace

ImageFolderOptions::ImageFolderOptions() {
  transforms.train = {RandomResizedCrop({224, 224}), HorizontalFlip(),
                      Normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})};
}

void ImageFolderOptions::describe(Fields& fields) {
  fields
      .add("root", root,
           "A folder with one subfolder for each class, or with train and val or test folders laid out that way")
      .required()
      .may_change();
  describe_classes(fields, classes);
  splits.describe(fields);
  ImageFileOptions::describe(fields);
}

std::unique_ptr<DataSource> ImageFolderOptions::build(const DataSource::Context& context) const {
  if (!fs::is_directory(root)) throw OptionError("root", "must be a folder, and {} is none", root.string());
  const FolderSet folders(*this, context);
  const Pictures& train = folders.train();
  const std::optional<fs::path>& validation = folders.folders().validation;
  Pictures eval = train;
  const SplitPlan plan(
      splits, context, std::ssize(train->items),
      {.has_validation = validation.has_value(),
       .read_test = folders.folders().test ? [&] { eval = folders.read_test(); } : std::function<void()>(),
       .always_evaluates = true});
  if (validation && plan.eval_source() == EvalSource::kValidation) eval = folders.read(*validation);
  const auto [kept, held] = plan.divide(train->labels);
  const Subset trained = limit_and_interleave(plan, Split::kTrain, train, kept);
  const Subset scored = eval == train ? held : eval->all();

  ImageSet set{.channels = 3,
               .classes = train->labels.classes,
               .background = folders.background(),
               .epoch_size = splits.epoch_size,
               .plan = plan.schema()};
  const auto make_part = [&](const Pictures& pictures, const Subset& subset) {
    const std::shared_ptr<ImageFiles> files = folders.files_of(pictures, subset);
    std::ranges::copy(files->sample_sizes(), std::back_inserter(set.sizes));
    return ImageSet::Part{files, Subset(Range{0, subset.size()})};
  };
  set.train = make_part(train, trained);
  set.eval = make_part(eval, limit_and_interleave(plan, Split::kEval, eval, scored));
  if (set.sizes.empty()) throw OptionError("root", "must hold images, and none that were tried can be read");
  if (folders.folders().test) {
    set.test = [folders, plan] {
      const Pictures pictures = folders.read_test();
      const Subset subset = limit_and_interleave(plan, Split::kTest, pictures, pictures->all());
      return ImageSet::Part{folders.files_of(pictures, subset), Subset(Range{0, subset.size()})};
    };
  }
  if (began_in_format_1(context.saved)) {
    set.fingerprint = [names = fingerprint_in_format_1(folders, plan, trained, eval, scored)](
                          const fs::path& /*ignored*/) { return names; };
  } else {
    set.fingerprint =
        std::bind_front(folder_fingerprint, eval == train ? std::vector{train} : std::vector{train, eval});
  }
  return make_image_source(std::move(set), transforms);
}

std::unique_ptr<DataSource> make_image_eval_source(const fs::path& root, const Json& schema,
                                                   const TransformList& transforms, bool skip_unreadable) {
  if (!fs::is_directory(root))
    throw InputError("--data must be a folder with a folder for each class, and {} is none", root.string());
  const ImageSchema trained = ImageSchema::from(schema);
  const auto pictures = std::make_shared<const LabelledPictures>(root, list_class_folders(root),
                                                                 ClassList(trained.classes), skip_unreadable);
  const auto files = std::make_shared<ImageFiles>(
      root, pictures->items, ImageFiles::Handling{skip_unreadable, std::nullopt, trained.background});
  const TransformList steps = for_any_size(transforms, trained.source_size);
  return make_image_source({.channels = trained.channels,
                            .sizes = {trained.source_size},
                            .classes = trained.classes,
                            .background = trained.background,
                            .plan = {{"evaluation", "validation"}},
                            .fingerprint = std::bind_front(folder_fingerprint, std::vector{pictures}),
                            .eval = {files, pictures->all()}},
                           {steps, steps});
}

}  // namespace stoker

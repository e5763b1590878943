#include "stoker/data/images/image_table.h"

#include <algorithm>

#include "stoker/base/text.h"
#include "stoker/data/images/labelled_pictures.h"
#include "stoker/data/images/transforms.h"

namespace stoker {
namespace {

/// The images that one split's tables list.
struct ListedImages {
  std::vector<ImageFiles::Item> items;
  TableLabels labels;
  Crc32c names;  ///< A checksum of the cells, which stays the same when the files move.

  ListedImages(const LabelledRows& rows, LabelReader& reader, const ImageTableOptions& options)
      : labels(reader.read(rows)) {
    if (rows.all.empty()) throw InputError("{} has no rows; list an image in each row", rows.files.front().string());
    for (size_t row = 0; row < rows.all.size(); ++row) {
      const std::vector<std::string>& cells = rows.all[row].cells;
      const fs::path path =
          image_in_cell(cells.front(), options.root.value_or(rows.files[rows.file_of_row[row]].parent_path()));
      if (std::error_code unreadable; !options.files.skip_unreadable && !fs::is_regular_file(path, unreadable)) {
        throw InputError(
            "{}: there is no file {}. The paths need their extensions, and start from the table's folder, or from "
            "data.root if that is set",
            rows.place(row), path.string());
      }
      items.push_back({labels.values.dim() == 1 ? labels.strata.of_samples[row] : 0, path});
      for (const std::string& cell : cells) names.add(cell);
    }
  }

  Subset all() const { return Subset(Range{0, std::ssize(items)}); }
};

using Listed = std::shared_ptr<const ListedImages>;

/// Returns one split, and appends the sizes of a few of its images to `sizes`.
ImageSet::Part part_of(const ListedImages& listed, const Subset& subset, const ImageFileOptions& options,
                       std::vector<Size>& sizes) {
  const std::vector<int64_t> indices = subset.indices();
  std::vector<ImageFiles::Item> items;
  items.reserve(indices.size());
  for (const int64_t index : indices) items.push_back(listed.items[static_cast<size_t>(index)]);
  const auto files = std::make_shared<ImageFiles>(
      "", std::move(items), ImageFiles::Handling{options.skip_unreadable, options.cache, options.background});
  std::ranges::copy(files->sample_sizes(), std::back_inserter(sizes));
  const at::Tensor& values = listed.labels.values;
  return {files, Subset(Range{0, subset.size()}),
          values.dim() == 1 ? at::Tensor() : values.index_select(0, at::tensor(indices, at::kLong))};
}

/// Returns "NAMES-CONTENTS", as an `image_folder` does.
std::string table_fingerprint(const std::vector<Listed>& parts, const fs::path& ignored) {
  Crc32c names;
  Crc32c contents;
  for (const Listed& part : parts) {
    names.add(part->names.hex());
    add_contents("", part->items, ignored, contents);
  }
  return names.hex() + "-" + contents.hex();
}

}  // namespace

fs::path image_in_cell(std::string_view cell, const fs::path& folder) {
  std::string name(trim(cell));
  if (std::error_code unreadable; !fs::exists(folder / name, unreadable)) std::ranges::replace(name, '\\', '/');
  return folder / name;
}

ImageTableOptions::ImageTableOptions() {
  // A crop could cut off what a label names, and a flip could change a number, so the model sees the whole image.
  files.transforms.train = {Resize({224, 224}), Normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})};
}

void ImageTableOptions::describe(Fields& fields) {
  tables.describe(fields);
  fields.add("image", image,
             "The column with the images' paths. Give a name, or a number counted from 1 if the file has no heading. "
             "auto chooses by the table's contents");
  labels.describe(fields);
  fields.add("root", root, "The folder that relative paths start from. auto is the folder of the table")
      .or_word("auto")
      .may_change();
  describe_encoding(fields, encoding);
  files.describe(fields);
}

std::unique_ptr<DataSource> ImageTableOptions::build(const DataSource::Context& context) const {
  if (image.names.size() > 1) throw OptionError("image", "must be one column; got {}", image.names.size());
  if (context.target == Target::kEmbedding) throw OptionError("type", "must be text_table for the task text_embedding");
  const TableColumns columns = TableColumns{image.names, labels.label.names}.completed(
      TableColumns::Inputs::kImages, [&] { return tables.first_file(context); }, encoding, context);
  LabelReader reader(labels, columns, context);
  const auto read = [&](const std::vector<fs::path>& paths) -> Listed {
    return paths.empty() ? nullptr
                         : std::make_shared<ListedImages>(LabelledRows(paths, reader.request(encoding)), reader, *this);
  };
  const std::vector<fs::path> eval_files = find_files(tables.eval, "eval");
  const std::vector<fs::path> test_files = find_files(tables.test, "test");
  if (tables.splits.holdout && !eval_files.empty() && !context.skips_training)
    throw OptionError("holdout", "would replace data.eval; keep one of them");
  if (tables.train.empty()) throw OptionError("train", "must name at least one file");
  const Listed train =
      context.skips_training
          ? nullptr
          : read(without_other_splits(find_files(tables.train, "train"), eval_files, test_files, context));
  Listed eval = read(eval_files);
  auto read_test = [options = *this, reader, test_files]() mutable {
    return std::make_shared<const ListedImages>(reader.read_test_rows(test_files, reader.request(options.encoding)),
                                                reader, options);
  };
  const SplitPlan plan(tables.splits, context, train ? std::ssize(train->items) : 0,
                       {.has_validation = eval != nullptr,
                        .read_test = test_files.empty() ? std::function<void()>() : [&] { eval = read_test(); },
                        .always_evaluates = true});

  ImageSet set{.channels = 3,
               .classes = reader.classes(),
               .background = files.background,
               .epoch_size = tables.splits.epoch_size,
               .plan = reader.schema()};
  set.plan.update(plan.schema());
  std::vector<Listed> parts;
  if (train) {
    const Labels& strata = parts.emplace_back(train)->labels.strata;
    const auto [kept, held] = plan.divide(strata);
    const Subset trained = plan.limit(Split::kTrain, kept, strata);
    set.train = part_of(*train, trained, files, set.sizes);
    set.plan.update(train->labels.summarize(trained));
    if (plan.holdout()) set.eval = part_of(*train, plan.limit(Split::kEval, held, strata), files, set.sizes);
  }
  if (!plan.holdout())
    set.eval = part_of(*parts.emplace_back(eval), plan.limit(Split::kEval, eval->all(), eval->labels.strata), files,
                       set.sizes);
  if (set.sizes.empty()) throw OptionError("train", "must list images, and none that were tried can be read");
  keep_saved_summary(set.plan, context);
  set.fingerprint = std::bind_front(table_fingerprint, parts);
  if (!test_files.empty()) {
    set.test = [read_test, plan, options = files]() mutable {
      const Listed listed = read_test();
      std::vector<Size> unused;
      return part_of(*listed, plan.limit(Split::kTest, listed->all(), listed->labels.strata), options, unused);
    };
  }
  return make_image_source(std::move(set), files.transforms);
}

}  // namespace stoker

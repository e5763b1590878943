#include "stoker/data/split_source.h"

#include <glob.h>

#include <algorithm>

#include "stoker/base/log.h"
#include "stoker/formats/checksum.h"
#include "stoker/formats/own_folders.h"

namespace stoker {
namespace {

void add_files(const fs::path& path, std::vector<fs::path>& files) {
  if (!fs::is_directory(path)) {
    files.push_back(path);
    return;
  }

  std::vector<fs::path> entries(fs::directory_iterator(path), {});
  std::ranges::sort(entries);
  for (const fs::path& entry : entries) {
    if (!entry.filename().string().starts_with('.') && !is_own_output(entry)) add_files(entry, files);
  }
}

bool is_inside_own_output(const fs::path& path) {
  return path.has_relative_path() && (is_own_output(path) || is_inside_own_output(path.parent_path()));
}

/// A view of some of a part's samples.
class SubsetDataset final : public Dataset {
 public:
  SubsetDataset(std::shared_ptr<const SplitPart> part, Subset subset)
      : part_(std::move(part)), subset_(std::move(subset)) {}

  int64_t size() const override { return subset_.size(); }

  Batch load(std::span<const Slot> slots) const override {
    std::vector<Slot> placed(slots.begin(), slots.end());
    for (Slot& slot : placed) slot.index = subset_[slot.index];
    return part_->load(placed);
  }

  int64_t length(int64_t index) const override { return part_->length(subset_[index]); }
  int64_t tokens(int64_t index) const override { return part_->tokens(subset_[index]); }
  bool groups_by_length() const override { return part_->groups_by_length(); }
  Json preview(int64_t index) const override { return part_->preview(subset_[index]); }

 private:
  std::shared_ptr<const SplitPart> part_;
  Subset subset_;
};

class SplitSource final : public DataSource {
 public:
  SplitSource(Json schema, SplitParts parts, const SplitOptions& options, const Context& context)
      : schema_(std::move(schema)),
        parts_(std::move(parts)),
        epoch_size_(options.epoch_size),
        plan_(options, context, parts_.train ? parts_.train->size() : 0,
              {parts_.eval != nullptr, parts_.read_test ? [this] { test(); } : std::function<void()>()}) {
    if (options.holdout && parts_.eval && !context.skips_training)
      throw OptionError("holdout", "would replace data.eval; keep one of them");
    // Format 1 ignored classes when splitting, and included the test part in the fingerprint of a run with a holdout.
    const bool is_format_1 = began_in_format_1(context.saved);
    const Labels labels = parts_.train && !is_format_1 ? parts_.train->labels() : Labels();
    const auto [kept, held] = plan_.divide(labels);
    const Subset trained = plan_.limit(Split::kTrain, kept, labels);
    train_ = std::make_shared<SubsetDataset>(parts_.train, trained);
    const bool uses_test = plan_.eval_source() == EvalSource::kTest || (is_format_1 && !parts_.eval);
    const std::shared_ptr<const SplitPart> other = uses_test ? test() : parts_.eval;
    eval_ = plan_.eval_source() == EvalSource::kHoldout
                ? std::make_shared<SubsetDataset>(parts_.train, plan_.limit(Split::kEval, held, labels))
                : whole(other, Split::kEval);

    if (parts_.train && !is_format_1) schema_.update(parts_.train->summarize(trained));
    keep_saved_summary(schema_, context);
    schema_.update(plan_.schema());
    for (const auto& part : {parts_.train, other}) fingerprint_.add(part ? part->fingerprint() : "");
    fingerprint_.add(schema_.value("vocabulary", ""));
  }

  Json schema() const override { return schema_; }
  std::string fingerprint() const override { return fingerprint_.hex(); }
  std::optional<int64_t> epoch_size() const override { return epoch_size_; }
  std::shared_ptr<const Dataset> for_training() const override { return train_; }

  std::shared_ptr<const Dataset> for_evaluation(Split split) const override {
    if (split == Split::kTest) return whole(test(), split);
    return split == Split::kTrain ? train_ : eval_;
  }

 private:
  const std::shared_ptr<const SplitPart>& test() const {
    if (!test_ && parts_.read_test) test_ = parts_.read_test();
    return test_;
  }

  std::shared_ptr<SubsetDataset> whole(const std::shared_ptr<const SplitPart>& part, Split split) const {
    return std::make_shared<SubsetDataset>(
        part, part ? plan_.limit(split, Subset(Range{0, part->size()}), part->labels()) : Subset());
  }

  Json schema_;
  SplitParts parts_;
  mutable std::shared_ptr<const SplitPart> test_;
  std::optional<int64_t> epoch_size_;
  SplitPlan plan_;
  std::shared_ptr<const Dataset> train_;
  std::shared_ptr<const Dataset> eval_;
  Crc32c fingerprint_;
};

}  // namespace

std::vector<fs::path> find_files(const std::vector<fs::path>& places, const std::string& key) {
  std::vector<fs::path> files;
  for (const fs::path& place : places) {
    const size_t before = files.size();
    if (fs::exists(place)) {
      add_files(place, files);
    } else {
      glob_t found{};
      ::glob(place.c_str(), 0, nullptr, &found);
      const std::vector<fs::path> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
      ::globfree(&found);
      for (const fs::path& match : matches) {
        if (!is_inside_own_output(match)) add_files(match, files);
      }
    }
    if (files.size() == before)
      throw OptionError(key, "must be files, folders or patterns that lead to files; there is none at {}",
                        place.string());
  }
  return files;
}

std::vector<fs::path> without_other_splits(std::vector<fs::path> train, const std::vector<fs::path>& eval,
                                           const std::vector<fs::path>& test, const DataSource::Context& context) {
  if (began_in_format_1(context.saved)) return train;
  const auto is_among = [](const fs::path& file, const std::vector<fs::path>& others) {
    std::error_code ignored;
    return std::ranges::any_of(others, [&](const fs::path& other) { return fs::equivalent(file, other, ignored); });
  };
  for (const fs::path& file : eval) {
    if (context.needs_validation && context.saved.is_null() && is_among(file, test)) {
      throw OptionError("eval",
                        "and data.test both have {}, but this run selects by evaluation, which test data must not do. "
                        "Set data.eval=null to hold out training data instead",
                        file.string());
    }
  }
  const auto unseen = std::ranges::stable_partition(
      train, [&](const fs::path& file) { return !is_among(file, eval) && !is_among(file, test); });
  if (unseen.size() == train.size()) return train;
  for (const fs::path& file : unseen) log::info("{} is evaluated on, so it is left out of data.train", file.string());
  train.erase(unseen.begin(), unseen.end());
  return train;
}

void SplitFileOptions::describe(Fields& fields) {
  fields.add("train", train, "The training data: files, folders or patterns, plain or gzip").required().may_change();
  fields.add("eval", eval, "The data to evaluate on during training: files, folders or patterns, plain or gzip")
      .may_change();
  fields.add("test", test, "The data for stoker eval --split test: files, folders or patterns, plain or gzip")
      .may_change();
  splits.describe(fields);
}

std::shared_ptr<const SplitPart> SplitFileOptions::read_split(Split split, const Reader& read) const {
  const auto index = static_cast<size_t>(split);
  const std::vector<fs::path>& places = *std::array{&train, &eval, &test}.at(index);
  const std::string key = names_of(split)[index];
  if (places.empty() && split == Split::kTrain) throw OptionError(key, "must name at least one file");
  std::shared_ptr<const SplitPart> samples = places.empty() ? nullptr : read(find_files(places, key));
  if (samples && samples->size() == 0)
    throw OptionError(key, "must hold samples; {} has none", places.front().string());
  return samples;
}

std::shared_ptr<const SplitPart> SplitFileOptions::read_training(const Reader& read,
                                                                 const DataSource::Context& context) const {
  if (context.skips_training) return nullptr;
  return read_split(Split::kTrain, [&](const std::vector<fs::path>& files) {
    return read(without_other_splits(files, find_files(eval, "eval"), find_files(test, "test"), context));
  });
}

SplitParts SplitFileOptions::read_parts(const Reader& read, const DataSource::Context& context) const {
  SplitParts parts{read_training(read, context), read_split(Split::kEval, read)};
  if (auto samples = read_split(Split::kTest, read)) parts.read_test = [samples] { return samples; };
  return parts;
}

fs::path SplitFileOptions::first_file(const DataSource::Context& context) const {
  const std::vector<fs::path>& places = context.skips_training ? eval : train;
  if (places.empty()) throw OptionError("train", "must name at least one file");
  return find_files(places, context.skips_training ? "eval" : "train").front();
}

void describe_encoding(Fields& fields, Encoding& encoding) {
  fields.add("encoding", encoding, "The encoding of the text files, unless a file starts with a byte-order mark")
      .may_change();
}

std::unique_ptr<DataSource> make_split_source(Json schema, SplitParts parts, const SplitOptions& options,
                                              const DataSource::Context& context) {
  return std::make_unique<SplitSource>(std::move(schema), std::move(parts), options, context);
}

}  // namespace stoker

#include "stoker/data/split_source.h"

#include <glob.h>

#include <algorithm>

#include "stoker/formats/checksum.h"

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
    if (!entry.filename().string().starts_with('.')) add_files(entry, files);
  }
}

/// Some of a part's samples, found by arithmetic so that a large set costs no memory.
class Portion final : public Dataset {
 public:
  /// With `scatters`, `range` counts through the samples in a fixed random order.
  Portion(std::shared_ptr<const SplitPart> part, Range range, bool scatters, std::optional<int64_t> limit)
      : part_(std::move(part)), range_(range), scatters_(scatters) {
    if (limit) range_.end = std::min(range_.end, range_.begin + *limit);
  }

  int64_t size() const override { return range_.size(); }

  Batch load(std::span<const Slot> slots) const override {
    std::vector<Slot> placed(slots.begin(), slots.end());
    for (Slot& slot : placed) slot.index = place_of(slot.index);
    return part_->load(placed);
  }

  int64_t length(int64_t index) const override { return part_->length(place_of(index)); }
  Json preview(int64_t index) const override { return part_->preview(place_of(index)); }

 private:
  int64_t place_of(int64_t index) const {
    return scatters_ ? order_.permute(range_.begin + index, part_->size()) : range_.begin + index;
  }

  std::shared_ptr<const SplitPart> part_;
  Range range_;
  bool scatters_;
  Random order_ = Random(0).fork("holdout");
};

class SplitSource final : public DataSource {
 public:
  SplitSource(Json schema, const SplitParts& parts, const SplitOptions& options)
      : schema_(std::move(schema)), epoch_size_(options.epoch_size) {
    const auto& [train, eval, test] = parts;
    const auto whole = [](const std::shared_ptr<const SplitPart>& part, std::optional<int64_t> limit) {
      return std::make_shared<Portion>(part, Range{0, part ? part->size() : 0}, false, limit);
    };
    splits_ = {whole(train, options.limit.train), whole(eval ? eval : test, options.limit.eval),
               whole(test, options.limit.test)};
    if (options.holdout) {
      if (eval) throw OptionError("holdout", "would replace data.eval; keep one of them");
      const int64_t held = options.held_out_of(train->size());
      splits_[0] = std::make_shared<Portion>(train, Range{held, train->size()}, true, options.limit.train);
      splits_[1] = std::make_shared<Portion>(train, Range{0, held}, true, options.limit.eval);
    }
    for (const auto& part : {train, eval ? eval : test}) fingerprint_.add(part ? part->fingerprint() : "");
    fingerprint_.add(schema_.value("vocabulary", ""));
  }

  Json schema() const override { return schema_; }
  std::string fingerprint() const override { return fingerprint_.hex(); }
  std::optional<int64_t> epoch_size() const override { return epoch_size_; }
  std::shared_ptr<const Dataset> for_training() const override { return splits_.front(); }
  std::shared_ptr<const Dataset> for_evaluation(Split split) const override {
    return splits_.at(static_cast<size_t>(split));
  }

 private:
  Json schema_;
  std::optional<int64_t> epoch_size_;
  std::array<std::shared_ptr<const Dataset>, 3> splits_;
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
      for (const fs::path& match : matches) add_files(match, files);
    }
    if (files.size() == before)
      throw OptionError(key, "must be files, folders or patterns that lead to files; there is none at {}",
                        place.string());
  }
  return files;
}

std::unique_ptr<DataSource> make_split_source(Json schema, const SplitParts& parts, const SplitOptions& options) {
  return std::make_unique<SplitSource>(std::move(schema), parts, options);
}

}  // namespace stoker

#include "stoker/data/text/text_source.h"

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

/// Files, all that is not hidden below folders, and what patterns match, each in the order of their names.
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

/// Some of a split's samples, found by arithmetic so that a large set costs no memory.
class TextDataset final : public Dataset {
 public:
  TextDataset() = default;
  /// With `scatters`, `range` counts through the samples in a fixed random order.
  TextDataset(std::shared_ptr<const TextSamples> samples, Range range, bool scatters, std::optional<int64_t> limit)
      : samples_(std::move(samples)), range_(range), scatters_(scatters) {
    if (limit) range_.end = std::min(range_.end, range_.begin + *limit);
  }

  int64_t size() const override { return range_.size(); }

  Batch load(std::span<const Slot> slots) const override {
    std::vector<TokenSample> samples;
    samples.reserve(slots.size());
    for (const auto& [index, random] : slots) samples.push_back(samples_->get({place_of(index), random}));
    return collate(samples);
  }

  Json preview(int64_t index) const override { return samples_->preview(place_of(index)); }

 private:
  int64_t place_of(int64_t index) const {
    return scatters_ ? Random(0).fork("holdout").permute(range_.begin + index, samples_->size()) : range_.begin + index;
  }

  std::shared_ptr<const TextSamples> samples_;
  Range range_;
  bool scatters_ = false;
};

class TextSource final : public DataSource {
 public:
  using Parts = std::array<std::shared_ptr<const TextSamples>, 3>;

  TextSource(const TextSchema& schema, const Parts& parts, const SplitOptions& options) : schema_(schema.json()) {
    const auto& [train, eval, test] = parts;
    const auto whole = [](const std::shared_ptr<const TextSamples>& part, std::optional<int64_t> limit) {
      return part ? std::make_shared<TextDataset>(part, Range{0, part->size()}, false, limit)
                  : std::make_shared<TextDataset>();
    };
    splits_ = {whole(train, options.limit.train), whole(eval ? eval : test, options.limit.eval),
               whole(test, options.limit.test)};
    if (options.holdout) {
      const int64_t held = options.held_out_of(train->size());
      splits_[0] = std::make_shared<TextDataset>(train, Range{held, train->size()}, true, options.limit.train);
      splits_[1] = std::make_shared<TextDataset>(train, Range{0, held}, true, options.limit.eval);
    }
    for (const auto& part : {train, eval ? eval : test}) fingerprint_.add(part ? part->fingerprint() : "");
    fingerprint_.add(fingerprint_of(*schema.tokenizer));
  }

  Json schema() const override { return schema_; }
  std::string fingerprint() const override { return fingerprint_.hex(); }
  std::shared_ptr<const Dataset> for_training() const override { return splits_.front(); }
  std::shared_ptr<const Dataset> for_evaluation(Split split) const override {
    return splits_.at(static_cast<size_t>(split));
  }

 private:
  Json schema_;
  std::array<std::shared_ptr<const Dataset>, 3> splits_;
  Crc32c fingerprint_;
};

}  // namespace

void TextSetOptions::describe(Fields& fields) {
  fields.add("vocab", vocab, "A WordPiece vocab.txt, or a folder or model that has one; by default that of init.from")
      .may_change();
  fields.add("lowercase", lowercase, "Lowercase text and strip its accents; auto follows the vocabulary")
      .or_word("auto");
  fields.add("train", train, "Files, folders or patterns; plain or gzip").required().may_change();
  fields.add("eval", eval, "The same, to evaluate on; by default test").may_change();
  fields.add("test", test, "The same, for stoker eval --split test").may_change();
  splits.describe(fields);
}

std::shared_ptr<const WordPiece> TextSetOptions::tokenizer(const DataSource::Context& context) const {
  if (vocab) return load_tokenizer(*vocab, lowercase);
  const Json origin = context.origin ? context.origin() : Json();
  if (!origin.contains("vocabulary"))
    throw OptionError("vocab", "is missing; give a vocab.txt or hf://google-bert/bert-base-uncased, or set init.from");
  return std::make_shared<WordPiece>(origin["vocabulary"], lowercase.value_or(origin["lowercase"].get<bool>()),
                                     "the vocabulary of init.from");
}

std::unique_ptr<DataSource> TextSetOptions::make_source(const TextSchema& schema, const Reader& read) const {
  if (splits.holdout && !eval.empty()) throw OptionError("holdout", "would replace data.eval; keep one of them");
  if (train.empty()) throw OptionError("train", "must name at least one file");
  TextSource::Parts parts;
  for (size_t i = 0; const std::vector<fs::path>* places : {&train, &eval, &test}) {
    const std::string key = names_of(Split{})[i];
    if (!places->empty()) parts.at(i) = read(find_files(*places, key));
    if (parts.at(i) && parts.at(i)->size() == 0)
      throw OptionError(key, "must hold samples; {} has none", places->front().string());
    ++i;
  }
  return std::make_unique<TextSource>(schema, parts, splits);
}

std::string fingerprint_of(const WordPiece& tokenizer) {
  return sha256_of_text(tokenizer.vocabulary()) + (tokenizer.lowercases() ? " uncased" : " cased");
}

}  // namespace stoker

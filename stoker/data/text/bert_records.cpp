#include <algorithm>
#include <bit>
#include <cmath>

#include "stoker/base/text.h"
#include "stoker/data/text/row_cache.h"
#include "stoker/data/text/text_sets.h"
#include "stoker/formats/tfrecord.h"

// Records are validated once and cached without their padding. A cached row holds the label, the length, the token ids,
// the segment ids, and then the position, id and weight of each masked token.
namespace stoker {
namespace {

using tfrecord::Feature;

/// A schema file that describes a set of records, in MindSpore's format.
struct RecordSchema {
  struct Column {
    std::string name;
    std::string type;
    int64_t size;  ///< The number of values, or negative if it is not fixed.
  };

  RecordSchema() = default;
  explicit RecordSchema(fs::path file) : path(std::move(file)), document(read_json_object(path)) {
    constexpr int64_t kHuge = int64_t{1} << 31;
    try {
      if (const Json type = document.value("datasetType", Json("TF")); type != "TF")
        throw InputError("{}: datasetType must be \"TF\"; got {}", path.string(), type.dump());
      most_rows = whole_number(document.value("numRows", 0.0));
      const Json all = document.value("columns", Json::object());
      for (const auto& [key, column] : all.items()) {
        int64_t size = column.contains("shape") ? 1 : -1;
        for (const int64_t extent : whole_numbers(column.value("shape", std::vector<double>())))
          size = extent < 0 || size < 0 ? -1 : std::min(size * std::min(extent, kHuge), kHuge);
        columns.push_back({column.value("name", key), column.at("type"), size});
      }
    } catch (const Json::exception&) {
      throw InputError(
          R"({}: numRows must be a whole number, and each of columns like {{"type": "int64", "rank": 1, "shape": [128]}})",
          path.string());
    }
  }

  fs::path path;
  Json document;
  int64_t most_rows = 0;
  std::vector<Column> columns;
};

/// Validates one example and converts it to a row. Every error names the file and the record.
class RecordChecker {
 public:
  RecordChecker(const tfrecord::Example& example, const tfrecord::Reader& reader)
      : example_(example), reader_(reader) {}

  void check(const RecordSchema& schema) const {
    for (const auto& [name, type, size] : schema.columns) {
      const Feature& found = feature(name);
      const bool is_alike = type.find(found.type == Feature::Type::kFloat ? "float" : "int") != std::string::npos;
      if ((is_alike || found.type == Feature::Type::kBytes) && (size < 0 || size == found.size)) continue;
      fail(fmt::format("has {} {} values in {}, but {} says {}{}; correct the schema", found.size, found.type_name(),
                       name, schema.path.string(), size < 0 ? "" : fmt::format("{} ", size), type));
    }
  }

  std::vector<int32_t> row(int64_t vocabulary) const {
    const int64_t padded = feature("input_ids").size;
    const auto mask = integers("input_mask", padded, 2);
    const auto length = static_cast<size_t>(std::ranges::count(mask, 1));
    if (length == 0 || length > kMaxTokens || !std::ranges::is_sorted(mask, std::greater()))
      fail(fmt::format("must have an input_mask of 1 to {} ones and then zeros; pad at the end", kMaxTokens));

    std::vector<int32_t> row{integers("next_sentence_labels", 1, 2)[0], static_cast<int32_t>(length)};
    std::copy_n(integers("input_ids", padded, vocabulary).begin(), length, std::back_inserter(row));
    std::copy_n(integers("segment_ids", padded, 64).begin(), length, std::back_inserter(row));

    const Feature& weights = typed("masked_lm_weights", Feature::Type::kFloat);
    const auto positions = integers("masked_lm_positions", weights.size, padded);
    const auto ids = integers("masked_lm_ids", weights.size, vocabulary);
    for (size_t i = 0; i < positions.size(); ++i) {
      const float weight = weights.floats[i];
      if (weight == 0) continue;
      if (!std::isfinite(weight) || weight < 0)
        fail(fmt::format("has {} in masked_lm_weights, which must be 0 or more", weight));
      if (std::cmp_greater_equal(positions[i], length))
        fail(fmt::format("masks position {}, which is padding", positions[i]));
      row.insert(row.end(), {positions[i], ids[i], std::bit_cast<int32_t>(weight)});
    }
    return row;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const { throw InputError("{} {}", reader_.place(), problem); }

  const Feature& feature(const std::string& name) const {
    if (const auto found = example_.find(name); found != example_.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& [other, unused] : example_) names.push_back(other);
    fail(fmt::format("has no feature {}, only {}; use records made for BERT's pre-training", name,
                     fmt::join(names, ", ")));
  }

  const Feature& typed(const std::string& name, Feature::Type type) const {
    const Feature& found = feature(name);
    if (found.type != type)
      fail(fmt::format("must have {} in {}; got {}", Feature{type}.type_name(), name, found.type_name()));
    return found;
  }

  std::vector<int32_t> integers(const std::string& name, int64_t size, int64_t end) const {
    const Feature& found = typed(name, Feature::Type::kInteger);
    if (found.size != size) fail(fmt::format("must have {} values in {}; got {}", size, name, found.size));
    for (const int64_t value : found.integers) {
      if (value >= 0 && value < end) continue;
      const bool is_word = name == "input_ids" || name == "masked_lm_ids";
      fail(fmt::format("has {} in {}, outside {}0 to {}{}", value, name, is_word ? "the vocabulary's " : "", end - 1,
                       is_word ? "; set data.vocab to the one that the records were made with" : ""));
    }
    return {found.integers.begin(), found.integers.end()};
  }

  const tfrecord::Example& example_;
  const tfrecord::Reader& reader_;
};

Json convert_records(const std::vector<fs::path>& files, const RecordSchema& schema, int64_t vocabulary,
                     const RowCache::Add& add) {
  int64_t rows = 0;
  int32_t longest = 0;
  int32_t last_segment = 0;
  for (const fs::path& file : files) {
    for (tfrecord::Reader reader(file); schema.most_rows <= 0 || rows < schema.most_rows; ++rows) {
      const auto example = reader.next();
      if (!example) break;
      const RecordChecker checker(*example, reader);
      checker.check(schema);
      const std::vector<int32_t> row = checker.row(vocabulary);
      const auto length = static_cast<size_t>(row[1]);
      longest = std::max(longest, row[1]);
      last_segment = std::max(last_segment, std::ranges::max(std::span(row).subspan(2 + length, length)));
      add(row);
    }
  }
  return {{"max_length", longest}, {"segments", last_segment + 1}};
}

class BertRecords final : public TextSamples {
 public:
  BertRecords(const std::vector<fs::path>& files, const RecordSchema& schema, int64_t vocabulary)
      : rows_(files, fmt::format("records {} {}", vocabulary, dump(schema.document)),
              [&](const RowCache::Add& add) { return convert_records(files, schema, vocabulary, add); }) {}

  const Json& facts() const { return rows_.facts(); }
  int64_t size() const override { return rows_.size(); }
  int64_t tokens(int64_t index) const override { return rows_[index][1]; }
  std::string fingerprint() const override { return rows_.fingerprint(); }

  TokenSample get(const Slot& slot) const override {
    const std::span<const int32_t> row = rows_[slot.index];
    const auto ids = row.begin() + 2;
    const auto segments = ids + row[1];
    TokenSample sample{.ids = {ids, segments}, .segments = {segments, segments + row[1]}, .label = row[0]};
    for (auto masked = segments + row[1]; masked != row.end(); masked += 3)
      sample.masked.push_back({masked[0], masked[1], std::bit_cast<float>(masked[2])});
    return sample;
  }

 private:
  RowCache rows_;
};

}  // namespace

void BertRecordsOptions::describe(Fields& fields) {
  TextSetOptions::describe(fields);
  fields.add("schema", schema, "A JSON file with numRows and columns that the records are checked against")
      .may_change();
}

std::unique_ptr<DataSource> BertRecordsOptions::build(const DataSource::Context& context) const {
  const RecordSchema stated = schema ? RecordSchema(*schema) : RecordSchema();
  TextSchema text{tokenizer(context)};
  return make_source(
      text,
      [&](std::vector<fs::path> files) {
        std::erase(files, stated.path);  // The schema file may be in the same folder as the records.
        if (files.empty()) throw OptionError("schema", "is the only file there; add the records");
        const auto records = std::make_shared<BertRecords>(files, stated, text.tokenizer->size());
        text.max_length = std::max(text.max_length, records->facts().at("max_length").get<int64_t>());
        text.segments = std::max(text.segments, records->facts().at("segments").get<int64_t>());
        return records;
      },
      context);
}

}  // namespace stoker

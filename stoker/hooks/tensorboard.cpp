#include <chrono>
#include <map>

#include "stoker/formats/events.h"
#include "stoker/hooks/default_hooks.h"

namespace stoker {
namespace {

constexpr std::string_view kFilePrefix = "events.out.tfevents.";

std::vector<std::string> lines_of(const Json& examples) {
  std::vector<std::string> lines;
  for (const Json& example : examples) {
    for (const auto& [name, text] : example.items())
      lines.push_back(fmt::format("{:12} {}", name, text.get<std::string>()));
    lines.emplace_back();
  }
  return lines;
}

/// Writes TensorBoard event files. Every start creates new files, which a running TensorBoard notices, and truncates
/// the earlier ones to the sizes stored in the checkpoint. Every reader therefore sees one value for each step.
class TensorBoard final : public Hook {
 public:
  explicit TensorBoard(const fs::path& folder) : root_(folder / "tensorboard") {}

  int priority() const override { return kReporting; }

  void on_start(Run& run) override {
    const auto now =
        std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch());
    for (const std::string split : {"train", "eval"}) {
      make_folder(root_ / split);
      truncate_old_files(split);
      File file =
          File::create(root_ / split /
                       fmt::format("{}{}.{:06}.stoker", kFilePrefix, now.count() / 1'000'000, now.count() % 1'000'000));
      file.write(events::header(run.position().steps + 1));
      files_.emplace(split, std::move(file));
    }
  }

  void on_record(Run& /*run*/, const Record& record) override {
    Json values = record.metrics;
    values.update(record.state);
    values.update({{"samples_per_second", record.samples_per_second()},
                   {"peak_memory_bytes", record.measured.peak_memory_bytes}});
    values.update(record.text_rates());
    values.update(record.measured.readings.fields());
    std::vector<std::pair<std::string, double>> scalars;
    for (const auto& [name, value] : values.items()) {
      if (value.is_number())
        scalars.emplace_back(record.kind == Record::Kind::kEpoch ? "epoch/" + name : name, value.get<double>());
    }
    File& file = files_.at(record.is_evaluation() ? "eval" : "train");
    file.write(events::scalars(record.step, scalars));
    if (record.review.contains("examples"))
      file.write(events::text(record.step, "examples", lines_of(record.review["examples"])));
  }

  std::string state_key() const override { return "tensorboard"; }
  Json save() override {
    for (const auto& [split, file] : files_) {
      file.sync();
      sizes_[file.path().lexically_relative(root_)] = file.size();
    }
    return sizes_;
  }
  void restore(const Json& state) override { state.get_to(sizes_); }

 private:
  void truncate_old_files(const std::string& split) const {
    for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(root_ / split), {})) {
      if (!path.filename().string().starts_with(kFilePrefix) || path.extension() != ".stoker") continue;
      if (const auto size = sizes_.find(path.lexically_relative(root_)); size != sizes_.end()) {
        File::append(path, size->second);
      } else {
        fs::remove(path);
      }
    }
  }

  fs::path root_;
  std::map<std::string, File> files_;
  std::map<std::string, int64_t> sizes_;
};

}  // namespace

std::unique_ptr<Hook> make_tensorboard_hook(const Hook::Context& context) {
  return std::make_unique<TensorBoard>(context.folder);
}

}  // namespace stoker

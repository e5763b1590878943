#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stoker/base/process.h"
#include "stoker/trainer/train.h"
#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// A scratch folder with 50 + 20 small images in `data`, and seven recipes: `images.yaml`, which trains on them for
/// 12 steps of which 4 make an epoch; `bert.yaml`, which pre-trains on `corpus.txt` with `vocab.txt`; `labels.yaml`,
/// which classifies the 40 rows of `labels.csv`; `pairs.yaml`, which translates the 80 lines of `pairs/source` into
/// `pairs/target`; `chat.yaml` and `preference.yaml`, which train a Llama on the 24 rows of `chats.jsonl` with the
/// tokenizer in `bpe`; and `tokens.yaml`, which uses the toy components. `multi.yaml`, `numbers.yaml` and
/// `matches.yaml` train on the columns of `everyday.csv`, and `tags.yaml` on `tags.conll`.
class WithRecipes : public InScratchFolder {
 protected:
  WithRecipes();
};

Recipe recipe(const Words& overrides = {}, const std::string& file = "images.yaml");
/// Returns the names of all built-in models.
std::vector<std::string> model_names();

/// Returns the path of a file that tests/fixtures/exported/write.py wrote.
std::string exported_file(const std::string& name);

/// One of those recipes, with the overrides that make it train a small version of some model.
struct SmallModel {
  std::string file;
  Words settings;

  Recipe recipe(const Words& overrides = {}) const;
};

/// Finds the recipe whose data a registered model takes, and gives it samples of about this size.
SmallModel small_model(const std::string& name, int64_t size);

/// Trains in this process.
Outcome run(const fs::path& folder, const Words& overrides = {}, const std::string& stop_at = "");
Outcome run(const fs::path& folder, const Recipe& recipe, const std::string& stop_at = "");

/// The lines of `metrics.jsonl` that have the fields of `filter`.
std::vector<Json> metrics(const fs::path& folder, const Json& filter = Json::object());
/// One field of each of those lines.
Json column(const fs::path& folder, const std::string& field, const Json& filter = Json::object());
/// Every line, without what depends on the clock or the machine.
std::vector<Json> results(const fs::path& folder);
/// A file of the run's newest checkpoint.
NamedTensors saved(const fs::path& folder, const char* file = Checkpoint::kModelFile);
/// One tensor of a checkpoint, or of a run's newest.
at::Tensor saved_tensor(const fs::path& folder, const std::string& name, const char* file = Checkpoint::kModelFile);

/// The same weights, buffers, optimizer state and results, bit for bit.
void expect_identical_runs(const fs::path& a, const fs::path& b);

/// A command under way, with its output going to files.
class Command {
 public:
  explicit Command(const Words& arguments, const Words& launcher = {}, const std::string& program = "stoker");

  Process& process() { return process_; }
  std::string output() const { return read(name_ + ".out"); }
  std::string errors() const { return read(name_ + ".err"); }
  /// Returns once the command has logged `text`. Fails the test if it ends first.
  void await(const std::string& text);

 private:
  std::string name_;
  Process process_;
};

struct Result {
  int status;
  std::string output;
  std::string errors;
};

/// Runs the `stoker` command to its end.
Result stoker(const Words& arguments, const Words& launcher = {});

/// The same with the toy components.
Result toy_stoker(const Words& arguments);

}  // namespace stoker::test

#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/files.h"

namespace stoker::test {

/// A test that runs in an empty folder of its own, which is also Stoker's cache.
class InScratchFolder : public ::testing::Test {
 protected:
  InScratchFolder();
  ~InScratchFolder() override;

 private:
  fs::path before_ = fs::current_path();
  fs::path folder_;
};

/// Makes the folders on the way too.
void write(const fs::path& path, std::string_view bytes);
std::string read(const fs::path& path);
/// Sorted, and without hidden entries unless asked.
std::vector<std::string> names_in(const fs::path& folder, bool hidden = false);

using FileSet = std::map<std::string, std::string>;

void write_all(const fs::path& folder, const FileSet& files);
/// Returns the bytes of UTF-16 text, in little-endian order.
std::string utf16(std::u16string_view text);
/// Packed by libarchive.
std::string gzip(const std::string& bytes);
std::string tar(const FileSet& files);

/// Seeded images that can be learned: a bright band, whose place gives the class, under noise.
FileSet mnist_files(int64_t train, int64_t test, int64_t side = 16);
FileSet cifar_files(int64_t classes, int64_t records_per_file);

/// The special tokens, a full stop, and the words w0 to w39.
std::string vocabulary_file();
/// Seeded documents of those words. Each sentence counts upwards.
std::string corpus_file(int64_t documents);

/// A CSV table with that many rows of each label in turn. A row's first word tells which of them it has.
std::string labelled_table(const std::vector<std::pair<std::string, int>>& labels);

/// JSON Lines whose `prompt` is 1 to 5 digits. `completion` and `chosen` are those in reverse, and `rejected` is "no".
std::string chat_table(int64_t rows);

/// Seeded sentences of 1 to 8 words in `source`, and in `target` the same ones in capitals, with a full stop.
FileSet parallel_files(int64_t pairs);

}  // namespace stoker::test

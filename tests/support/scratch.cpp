#include "tests/support/scratch.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "stoker/base/random.h"

namespace stoker::test {
namespace {

std::string pack(const FileSet& files, int (*set_format)(archive*), int (*add_filter)(archive*)) {
  std::string packed(size_t{1} << 24, '\0');
  size_t used = 0;
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(), archive_write_free);
  set_format(writer.get());
  add_filter(writer.get());
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  archive_write_open_memory(writer.get(), packed.data(), packed.size(), &used);
  for (const auto& [name, bytes] : files) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), bytes.data(), bytes.size());
  }
  EXPECT_EQ(archive_write_close(writer.get()), ARCHIVE_OK);
  return packed.substr(0, used);
}

std::string big_endian(std::initializer_list<int64_t> words) {
  std::string bytes;
  for (const int64_t word : words) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

std::string picture(int64_t label, int64_t size, Random random) {
  std::string pixels;
  for (int64_t i = 0; i < size; ++i)
    pixels += static_cast<char>(random.below(i, 128) + (i * 10 / size == label % 10 ? 127 : 0));
  return pixels;
}

}  // namespace

InScratchFolder::InScratchFolder() {
  std::string name = fs::temp_directory_path() / "stoker-test-XXXXXX";
  folder_ = fs::canonical(::mkdtemp(name.data()));
  fs::current_path(folder_);
  ::setenv("STOKER_CACHE", (folder_ / "cache").c_str(), 1);
}

InScratchFolder::~InScratchFolder() {
  std::error_code ignored;
  fs::current_path(before_, ignored);
  fs::remove_all(folder_, ignored);
}

void write(const fs::path& path, std::string_view bytes) {
  fs::create_directories(fs::absolute(path).parent_path());
  File::create(path).write(bytes);
}

std::string read(const fs::path& path) { return read_file(path, 1'000'000'000); }

std::vector<std::string> names_in(const fs::path& folder, bool hidden) {
  std::vector<std::string> names;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (hidden || !path.filename().string().starts_with('.')) names.push_back(path.filename());
  }
  std::ranges::sort(names);
  return names;
}

void write_all(const fs::path& folder, const FileSet& files) {
  for (const auto& [name, bytes] : files) write(folder / name, bytes);
}

std::string utf16(std::u16string_view text) { return {reinterpret_cast<const char*>(text.data()), 2 * text.size()}; }

std::string gzip(const std::string& bytes) {
  return pack({{"data", bytes}}, archive_write_set_format_raw, archive_write_add_filter_gzip);
}

std::string tar(const FileSet& files) {
  return pack(files, archive_write_set_format_ustar, archive_write_add_filter_none);
}

FileSet mnist_files(int64_t train, int64_t test, int64_t side) {
  FileSet files;
  for (const auto& [part, count] : std::map<std::string, int64_t>{{"train", train}, {"t10k", test}}) {
    std::string& images = files[part + "-images-idx3-ubyte"] = big_endian({0x803, count, side, side});
    std::string& labels = files[part + "-labels-idx1-ubyte"] = big_endian({0x801, count});
    for (int64_t i = 0; i < count; ++i) {
      labels += static_cast<char>(i % 10);
      images += picture(i % 10, side * side, Random(0).fork(part).fork(i));
    }
  }
  return files;
}

FileSet cifar_files(int64_t classes, int64_t records_per_file) {
  FileSet files{{"train.bin", ""}, {"test.bin", ""}};
  if (classes == 10) {
    files = {{"test_batch.bin", ""}};
    for (int i = 1; i <= 5; ++i) files["data_batch_" + std::to_string(i) + ".bin"];
  }
  for (auto& [name, bytes] : files) {
    for (int64_t i = 0; i < records_per_file; ++i) {
      if (classes == 100) bytes += '\1';
      bytes += static_cast<char>(classes - 1 - i % classes);
      bytes += picture(i, 3072, Random(0).fork(name).fork(i));
    }
  }
  return files;
}

std::string vocabulary_file() {
  std::string text = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n.\n";
  for (int word = 0; word < 40; ++word) text += fmt::format("w{}\n", word);
  return text;
}

std::string corpus_file(int64_t documents) {
  std::string text;
  for (int64_t sentence = 0; sentence < 9 * documents; ++sentence) {
    const Random random = Random(0).fork(sentence);
    for (int64_t i = 0; i < 3 + random.below(0, 8); ++i) text += fmt::format("w{} ", (random.below(1, 40) + i) % 40);
    text += sentence % 9 == 8 ? ".\n\n" : ".\n";
  }
  return text;
}

std::string labelled_table(const std::vector<std::pair<std::string, int>>& labels) {
  std::string table = "text,label\n";
  for (int word = 0; const auto& [label, rows] : labels) {
    for (int row = 0; row < rows; ++row)
      table += fmt::format("w{} w{} w{},\"{}\"\n", word, 20 + row % 20, 20 + row / 20, label);
    ++word;
  }
  return table;
}

std::string chat_table(int64_t rows) {
  std::string table;
  for (int64_t row = 0; row < rows; ++row) {
    const std::string digits =
        std::to_string(Random(7).below(row, 1'000'000) + 100'000).substr(1, static_cast<size_t>(1 + row % 5));
    table += fmt::format(R"({{"prompt": "{0}", "completion": "{1}", "chosen": "{1}", "rejected": "no"}})", digits,
                         std::string(digits.rbegin(), digits.rend())) +
             "\n";
  }
  return table;
}

FileSet parallel_files(int64_t pairs) {
  const std::array sources{"an", "bee", "cat", "dog", "eel", "fox"};
  const std::array targets{"AN", "BEE", "CAT", "DOG", "EEL", "FOX"};
  FileSet files;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const Random random = Random(1).fork(pair);
    for (int64_t left = random.below(0, 8); left >= 0; --left) {
      const auto word = static_cast<size_t>(random.below(1 + left, 6));
      files["source"] += fmt::format("{}{}", sources.at(word), left == 0 ? "\n" : " ");
      files["target"] += fmt::format("{}{}", targets.at(word), left == 0 ? ".\n" : " ");
    }
  }
  return files;
}

}  // namespace stoker::test

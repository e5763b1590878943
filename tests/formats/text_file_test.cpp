#include "stoker/formats/text_file.h"

#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using TextFiles = InScratchFolder;
using Lines = std::vector<std::string>;

Lines lines_of(const std::string& bytes, const std::string& encoding = "utf-8") {
  write("lines", bytes);
  Encoding given = Encoding::of_data();
  given.name = encoding;
  Lines found;
  for (LineReader reader("lines", given); const auto line = reader.next();) found.push_back(*line);
  return found;
}

TEST_F(TextFiles, AreUtf8UnlessAMarkOrTheUserSaysOtherwise) {
  EXPECT_THAT(lines_of("caf\xe9 \x80\n", "windows-1252"), ElementsAre("café €"));
  EXPECT_THAT(lines_of("\xe4\xe0\n", "windows-1251"), ElementsAre("да"));
  EXPECT_THAT(lines_of("\x93\xfa\x96\x7b", "shift_jis"), ElementsAre("日本"));
  EXPECT_THAT(lines_of(utf16(u"\ufeffé\r\n😀")), ElementsAre("é", "😀"));
  EXPECT_THAT(lines_of("\ufeffé", "windows-1252"), ElementsAre("é"));

  EXPECT_THAT([] { lines_of("a\n\xe4\xe0\n"); }, is_refused("lines:2", "not UTF-8", "data.encoding"));
  EXPECT_THAT([] { lines_of("a\n\xc3"); }, is_refused("lines:2", "not UTF-8"));
  EXPECT_THAT([] { lines_of(utf16(u"a\nb")); }, is_refused("lines:1", "UTF-16 without a byte-order mark"));
}

TEST_F(TextFiles, LinesAndCharactersEndAnywhereInTheBuffer) {
  for (const std::string ending : {"\n", "\r\n", "\r"}) {
    for (size_t size = 65526; size < 65540; ++size) {
      const Lines lines{std::string(size, 'a') + "€", "", std::string(200'000, 'b'), "c"};
      EXPECT_TRUE(lines_of(fmt::format("\ufeff{}{}", fmt::join(lines, ending), size % 2 == 0 ? ending : "")) == lines)
          << size;
    }
  }
}

}  // namespace
}  // namespace stoker::test

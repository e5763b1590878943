#include "stoker/formats/table_file.h"

#include "stoker/formats/text_file.h"
#include "tests/support/checks.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using TextFiles = InScratchFolder;
using Cells = std::vector<std::vector<std::string>>;

Cells cells_of(const std::string& bytes) {
  write("table", bytes);
  Cells cells;
  for (const TableRow& row : read_table("table", {"text", "label"})) cells.push_back(row.cells);
  return cells;
}

std::string utf16(std::u16string_view text) { return {reinterpret_cast<const char*>(text.data()), 2 * text.size()}; }

TEST_F(TextFiles, ATableReadsTheSameHoweverItWasSaved) {
  const std::string clean = "id,text,label\n1,\"é, \"\"b\"\"\nc\",yes\n2,d,no\n";
  for (const std::string& saved : {
           clean,
           gzip(clean),
           std::string("\ufeffid,text,label\r\n1,\"é, \"\"b\"\"\r\nc\",yes\r\n,,\r\n2,d,no"),
           std::string("A \"title;;;\n\nLabel ;Text;;\ryes;\"\xe9, \"\"b\"\"\rc\";;\rno;d;;\r\r"),
           std::string("sep=;\n\"text\";\"label\"\n\"é, \"\"b\"\"\nc\"; \"yes\"\nd;no\n"),
           utf16(u"\ufefftext\tlabel\r\n\"é, \"\"b\"\"\nc\"\tyes\r\nd\tno\r\n"),
           std::string(R"({"label": "yes", "text": "\u00e9, \"b\"\nc"})"
                       "\n\n"
                       R"({"text": "d", "label": "no"})"),
       }) {
    EXPECT_EQ(cells_of(saved), (Cells{{"é, \"b\"\nc", "yes"}, {"d", "no"}})) << saved;
  }
}

TEST_F(TextFiles, QuotesInAPlainTsvAreText) {
  EXPECT_EQ(cells_of("text\tlabel\n\"so it\t1\nends\" she said\t0\n"),
            (Cells{{"\"so it", "1"}, {"ends\" she said", "0"}}));
}

TEST_F(TextFiles, ABadTableIsRefusedByLine) {
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {"\ntexts,label\na,b\n", "table:2: there is no column text; did you mean texts?"},
           {"text,label\n\"a\nb\",c\nd,e,f\n", "table:4: this row has 3 cells"},
           {"text,label\na\n", "table:2: this row has 1 cells"},
           {"text,label\na,b\n\"c,d\n", "table:3: a quoted cell"},
           {"text,text,label\n", "two columns are named text"},
           {R"({"text": "a", "label": 1})"
            "\n{",
            "table:2: this is not a JSON object"},
           {R"({"text": ["a"], "label": 1})", "table:1: text must be text"},
           {std::string("PK\3\4\0\0", 6), "is not text"},

           {"\n", "is empty"}}) {
    EXPECT_THAT([file = bytes] { cells_of(file); }, is_refused(message));
  }
}

TEST_F(TextFiles, LinesEndAnywhereInTheBuffer) {
  for (const std::string ending : {"\n", "\r\n", "\r"}) {
    for (size_t size = 65530; size < 65540; ++size) {
      const std::vector<std::string> lines{std::string(size, 'a'), "", std::string(200'000, 'b'), "c"};
      write("lines", fmt::format("\ufeff{}{}", fmt::join(lines, ending), size % 2 == 0 ? ending : ""));
      std::vector<std::string> found;
      for (LineReader reader("lines"); const auto line = reader.next();) found.push_back(*line);
      EXPECT_TRUE(found == lines) << size;
    }
  }
}

}  // namespace
}  // namespace stoker::test

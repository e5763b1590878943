#include "stoker/formats/tables/table.h"

#include "stoker/base/random.h"
#include "tests/support/checks.h"
#include "tests/support/parquet.h"
#include "tests/support/scratch.h"

namespace stoker::test {
namespace {

using Tables = InScratchFolder;
using Cells = std::vector<std::vector<std::string>>;

Cells cells_of(const std::string& bytes, const TableRequest& request = {{"text", "label"}}) {
  write("table", bytes);
  Cells cells;
  read_table("table", request, [&](const TableRow& row) { cells.push_back(row.cells); });
  return cells;
}

TEST_F(Tables, ReadTheSameHoweverTheyWereSaved) {
  const std::string clean = "id,text,label\n1,\"é, \"\"b\"\"\nc\",yes\n2,d,no\n";
  const Json records = {{{"label", "yes"}, {"text", "é, \"b\"\nc"}}, {{"text", "d"}, {"label", "no"}}};
  for (const std::string& saved : {
           clean,
           gzip(clean),
           std::string("\ufeffid,text,label\r\n1,\"é, \"\"b\"\"\r\nc\",yes\r\n,,\r\n2,d,no"),
           std::string("A \"title;;;\r\rLabel ;Text;;\ryes;\"é, \"\"b\"\"\rc\";;\rno;d;;\r\r"),
           std::string("sep=;\n\"text\";\"label\"\n\"é, \"\"b\"\"\nc\"; \"yes\"\nd;no\n"),
           std::string("text,label\n\"é, \"\"b\"\"\nc\",yes\n\ufefflabel,text\nno,d\n"),
           utf16(u"\ufefftext\tlabel\r\n\"é, \"\"b\"\"\nc\"\tyes\r\nd\tno\r\n"),
           records[0].dump() + "\n\n" + records[1].dump(),
           records.dump(),
           "\ufeff" + records.dump(2),
           parquet({{"label", {"yes", "no"}}, {"text", {"é, \"b\"\nc", "d"}}}),
       }) {
    EXPECT_EQ(cells_of(saved), (Cells{{"é, \"b\"\nc", "yes"}, {"d", "no"}})) << saved;
  }
}

TEST_F(Tables, AnyCellsSurviveASpreadsheetsQuoting) {
  const std::vector<std::string> pieces{"a", "é", " b", ",", ";", "\t", "\"", "\n", "'", "|", "\\"};
  for (int64_t trial = 0; trial < 300; ++trial) {
    const char separator = std::string_view(",;\t").at(static_cast<size_t>(trial % 3));
    std::string file = fmt::format("text{0}label\r\n\"\"\"\"{0}y\r\n", separator);
    Cells expected(5);
    expected[0] = {"\"", "y"};
    for (int64_t number = 0; number < 8; ++number) {
      const Random draws = Random(trial).fork(number);
      std::string cell = "x";
      std::string escaped = "x";
      for (int64_t i = 1; i <= draws.below(0, 5); ++i) {
        const std::string& piece = pieces[static_cast<size_t>(draws.below(i, std::ssize(pieces)))];
        cell += piece;
        escaped += piece == "\"" ? "\"\"" : piece;
      }
      const bool needs_quotes = cell.find_first_of(fmt::format("\"\n{}", separator)) != std::string::npos;
      file += (needs_quotes ? '"' + escaped + '"' : cell) + (number % 2 == 0 ? std::string(1, separator) : "\r\n");
      expected[static_cast<size_t>(1 + number / 2)].push_back(cell);
    }
    try {
      EXPECT_EQ(cells_of(file), expected) << file;
    } catch (const InputError& error) {
      EXPECT_EQ(separator, '\t') << "only tabs next to line breaks in a TSV cell are ambiguous";
      EXPECT_THAT(error.what(), HasSubstr("could be as many rows"));
    }
  }
}

TEST_F(Tables, NeedNoHeadingWhenColumnsAreNumbered) {
  for (const std::string saved : {"a, b\t1\nc\t0\n", "\"a, b\",1\nc,0\n", "text;label\na, b;1\nc;0\n",
                                  "My data\n\na, b\t1\nc\t0\n", R"([["a, b", 1], ["c", 0]])"})
    EXPECT_EQ(cells_of(saved, {{"1", "2"}}), (Cells{{"a, b", "1"}, {"c", "0"}})) << saved;
  EXPECT_THAT([] { cells_of("a,b;1\nc,d;0\n", {{"1", "2"}}); }, is_refused("both", "could separate", "heading"));
}

TEST_F(Tables, QuotesInAPlainTsvAreText) {
  EXPECT_EQ(cells_of("text\tlabel\n\"so it\t1\nends\" she said\t0\n"),
            (Cells{{"\"so it", "1"}, {"ends\" she said", "0"}}));
  EXPECT_EQ(cells_of("label\ttext\n1\t\"so it\n0\tends\"\n"), (Cells{{"\"so it", "1"}, {"ends\"", "0"}}));
}

TEST_F(Tables, EveryRowOfASingleColumnIsThereToPredict) {
  EXPECT_EQ(cells_of("text\na\n\"\"\ntext\n\n", {.columns = {"text"}, .keeps_all_columns = true}),
            (Cells{{"a"}, {""}, {"text"}}));
}

TEST_F(Tables, RunsOfFormat1SeeTheQuotesAsTheyDid) {
  const TableRequest texts{.columns = {"text", "label"}, .rules = TableRequest::Rules::kFormat1Texts};
  EXPECT_EQ(cells_of("text\tlabel\n\"a b\"\t1\nc\t0\n", texts), (Cells{{"a b", "1"}, {"c", "0"}}));
  EXPECT_EQ(cells_of("text\tlabel\n\"a\"\"\"\t1\n5\"\t0\n", texts), (Cells{{R"("a""")", "1"}, {"5\"", "0"}}));
  const TableRequest pairs{.columns = {"1", "2"}, .rules = TableRequest::Rules::kFormat1Pairs};
  EXPECT_EQ(cells_of("en\tde\n\"a, b\"\tc\n", pairs), (Cells{{"en", "de"}, {"\"a, b\"", "c"}}));
}

TEST_F(Tables, ABadOneIsRefusedByLine) {
  const std::string columns = parquet({{"text", {"a"}}, {"label", {"b"}}});
  for (const auto& [bytes, message] : std::vector<std::pair<std::string, std::string>>{
           {"\ntexts,label\na,b\n", "table:2: there is no column text; did you mean texts?"},
           {"text,label\n\"a\nb\",c\nd,e,f\n", "table:4: this row has 3 cells"},
           {"text,label\na\n", "table:2: this row has 1 cell,"},
           {"text,label\na,b\n\"c,d\n", "table:3: a quoted cell"},
           {"text,label\na,1\nb,0\n\"so it,1\nc,0\nis 5\",0\n", "table:4: a quote opens here and closes 2 lines later"},
           {"text,text,label\n", "two columns are named text"},
           {"text,label\na,b\ncaf\xe9,b\n", "table:3: this line has bytes that are not UTF-8"},
           {"{\"text\": \"a\", \"label\": 1}\n{", "table:2: the row that starts here is not valid JSON"},
           {R"([{"text": "a", "label": 1},)", "cut short"},
           {R"({"text": ["a"], "label": 1})", "table:1: text must be text"},
           {std::string("PK\3\4\0\0", 6), "Excel workbook"},
           {columns.substr(0, columns.size() - 9), "cannot be read as Parquet"},
           {"\n", "is empty"}}) {
    EXPECT_THAT([file = bytes] { cells_of(file); }, is_refused(message));
  }
}

}  // namespace
}  // namespace stoker::test

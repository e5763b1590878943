#include "stoker/formats/tables/table.h"

#include <set>

#include "stoker/base/plugin.h"
#include "stoker/base/text.h"
#include "stoker/formats/tables/delimited.h"
#include "stoker/formats/tables/json_rows.h"
#include "stoker/formats/tables/parquet.h"

namespace stoker {
namespace {

bool is_parquet(const fs::path& path) {
  // A text file may also start with "PAR1", but its next byte is not the control character that starts a Thrift struct.
  const std::string start = fs::is_regular_file(path) ? File::open(path).read_up_to(0, 5) : "";
  return start.size() == 5 && start.starts_with("PAR1") && start.back() < ' ';
}

void read_parquet(const fs::path& path, const TableRequest& request, const RowVisitor& visit) {
  static const auto kRead = reinterpret_cast<decltype(&stoker_read_parquet)>(
      load_plugin("libstoker_parquet.so", "stoker_read_parquet", /*is_global=*/false,
                  "Parquet files need Apache Arrow. If you installed Stoker with pip, `pip check` names the version "
                  "of pyarrow to install"));
  int64_t number = 0;
  std::string problem;
  kRead(path, [&](const Json& record) { visit(row_of_record(record, request, path, ++number)); }, problem);
  if (!problem.empty()) throw InputError("{} cannot be read as Parquet: {}; get a whole copy", path.string(), problem);
}

}  // namespace

void read_table(const fs::path& path, const TableRequest& request, const RowVisitor& visit) {
  if (is_parquet(path)) {
    read_parquet(path, request, visit);
    return;
  }
  LineBuffer lines(path, request.encoding);
  while (lines.peek(0) != nullptr && trim(*lines.peek(0)).empty()) lines.drop(1);
  if (lines.peek(0) == nullptr) throw InputError("{} is empty; a table needs rows", path.string());
  for (const auto& [start, name] : {std::pair{"```", "a Markdown code fence"}, {"// ", "a comment"}}) {
    if (lines.peek(0)->starts_with(start)) throw InputError("{}: this line is {}; remove it", lines.place(), name);
  }
  if (starts_as_json(lines)) {
    read_json_rows(lines, request, visit);
  } else {
    read_delimited(lines, request, visit);
  }
}

bool is_table_file(const fs::path& path) {
  static const std::set<fs::path> kExtensions{".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet"};
  const fs::path name = lowercase(path.filename().string());
  return kExtensions.contains((name.extension() == ".gz" ? name.stem() : name).extension()) || is_parquet(path);
}

}  // namespace stoker

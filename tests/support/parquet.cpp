#include "tests/support/parquet.h"

#include <arrow/array/builder_binary.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>

namespace stoker::test {

std::string parquet(const std::map<std::string, std::vector<std::string>>& columns) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, cells] : columns) {
    arrow::StringBuilder builder;
    PARQUET_THROW_NOT_OK(builder.AppendValues(cells));
    fields.push_back(arrow::field(name, arrow::utf8()));
    arrays.push_back(builder.Finish().ValueOrDie());
  }
  const auto table = arrow::Table::Make(arrow::schema(fields), arrays);
  const auto file = arrow::io::BufferOutputStream::Create().ValueOrDie();
  PARQUET_THROW_NOT_OK(::parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), file, 1));
  return file->Finish().ValueOrDie()->ToString();
}

}  // namespace stoker::test

// The only file that calls Arrow. It becomes libstoker_parquet.so.
#include <arrow/array/array_base.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include "stoker/formats/tables/parquet.h"

namespace stoker {
namespace {

template <class Value>
Value value_of(arrow::Result<Value> result) {
  if (!result.ok()) throw parquet::ParquetException(result.status().message());
  return std::move(result).ValueUnsafe();
}

void check(const arrow::Status& status) {
  if (!status.ok()) throw parquet::ParquetException(status.message());
}

Json to_json(const arrow::Scalar& scalar) {
  if (!scalar.is_valid) return nullptr;
  if (const auto* text = dynamic_cast<const arrow::BaseBinaryScalar*>(&scalar)) return text->view();
  if (const auto* code = dynamic_cast<const arrow::DictionaryScalar*>(&scalar))
    return to_json(*value_of(code->GetEncodedValue()));
  if (const auto* list = dynamic_cast<const arrow::BaseListScalar*>(&scalar)) {
    Json items = Json::array();
    for (int64_t i = 0; i < list->value->length(); ++i) items.push_back(to_json(*value_of(list->value->GetScalar(i))));
    return items;
  }
  if (const auto* record = dynamic_cast<const arrow::StructScalar*>(&scalar)) {
    Json fields = Json::object();
    for (int i = 0; const auto& value : record->value) fields[scalar.type->field(i++)->name()] = to_json(*value);
    return fields;
  }
  std::string text = scalar.ToString();
  if (!arrow::is_numeric(scalar.type->id()) && scalar.type->id() != arrow::Type::BOOL) return text;
  const Json literal = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return literal.is_discarded() ? Json() : literal;  // pandas uses NaN for a missing value.
}

void read_rows(const std::string& path, const std::function<void(const Json&)>& visit) {
  parquet::ReaderProperties checked;
  checked.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties streaming;
  streaming.set_pre_buffer(false);
  parquet::arrow::FileReaderBuilder builder;
  check(builder.Open(value_of(arrow::io::ReadableFile::Open(path)), checked));
  const auto reader = value_of(builder.properties(streaming)->Build());
  const auto batches = value_of(reader->GetRecordBatchReader());
  while (const auto batch = value_of(batches->Next())) {
    check(batch->ValidateFull());
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      Json record = Json::object();
      for (int column = 0; column < batch->num_columns(); ++column)
        record[batch->column_name(column)] = to_json(*value_of(batch->column(column)->GetScalar(row)));
      visit(record);
    }
  }
}

}  // namespace
}  // namespace stoker

void stoker_read_parquet(const std::string& path, const std::function<void(const stoker::Json&)>& visit,
                         std::string& problem) {
  try {
    stoker::read_rows(path, visit);
  } catch (const parquet::ParquetException& error) {
    problem = error.what();
  }
}

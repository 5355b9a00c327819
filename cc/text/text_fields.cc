#include "cc/text/text_fields.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "cc/base/number_text.h"
#include "cc/text/vector_lines.h"

namespace ckpt {
namespace {

Status AddString(std::string_view field, Column& column) {
  return column.Add(field);
}

template <typename T>
Status AddNumber(std::string_view field, Column& column) {
  T value;
  // As in stock, a number ends at a NUL.
  if (ParseNumber(field, value) ||
      ParseNumber(field.substr(0, field.find('\0')), value)) {
    return column.Add({reinterpret_cast<const char*>(&value), sizeof value});
  }
  return InvalidArgument(Quote(field.substr(0, 80)), " is not a valid ",
                         DtypeName(column.dtype()));
}

Status CheckColumn(const char* role, int64_t column, DataType dtype) {
  if (column < kWholeLine || column >= INT32_MAX)
    return InvalidArgument(
        role, "_index is ", column,
        "; it must be a column, LINE_NUMBER (-1) or WHOLE_LINE (-2)");
  if (column == kLineNumber && dtype != tensorflow::DT_INT64)
    return InvalidArgument("line numbers need ", role, "_dtype int64, not ",
                           DtypeName(dtype));
  return OkStatus();
}

}  // namespace

Status LineFormat::Validate() const {
  TF_RETURN_IF_ERROR(CheckColumn("key", key_column, key_dtype));
  TF_RETURN_IF_ERROR(CheckColumn("value", value_column, value_dtype));
  if (has_vectors() &&
      (value_column < 0 || (value_stop != -1 && value_stop <= value_column) ||
       value_stop >= INT32_MAX)) {
    return InvalidArgument("a vector needs a non-empty range of columns, not ",
                           value_column, " to ", value_stop);
  }
  if (delimiter.empty() || delimiter.find('\n') != delimiter.npos)
    return InvalidArgument("the delimiter ", Quote(delimiter),
                           " is empty or holds a line feed");
  if (value_dtype == tensorflow::DT_COMPLEX64 ||
      value_dtype == tensorflow::DT_COMPLEX128)
    return InvalidArgument("text files cannot hold ", DtypeName(value_dtype),
                           " values");
  return OkStatus();
}

LineParser::AddField LineParser::AdderFor(DataType dtype) {
  AddField add = AddString;
  VisitNumberType(dtype, [&](auto zero) {
    if constexpr (!kIsComplex<decltype(zero)>) add = AddNumber<decltype(zero)>;
  });
  return add;
}

LineParser::LineParser(const LineFormat& format)
    : format_(format),
      add_key_(AdderFor(format.key_dtype)),
      add_value_(AdderFor(format.value_dtype)),
      columns_needed_(std::max({format.key_column + 1, format.value_column + 1,
                                format.value_stop, int64_t{0}})) {}

void LineParser::Split(std::string_view line) {
  const std::string_view delimiter = format_.delimiter;
  const bool to_the_end = format_.value_stop == -1;
  fields_.clear();
  while (to_the_end || fields_.size() < columns_needed_) {
    const size_t end =
        delimiter.size() == 1 ? line.find(delimiter[0]) : line.find(delimiter);
    fields_.push_back(line.substr(0, end));
    if (end == line.npos) break;
    line.remove_prefix(end + delimiter.size());
  }
  // word2vec ends each vector with a space. An empty string is a value, though.
  while (to_the_end && format_.value_dtype != tensorflow::DT_STRING &&
         fields_.size() > columns_needed_ &&
         absl::StripAsciiWhitespace(fields_.back()).empty())
    fields_.pop_back();
}

int64_t LineParser::Width(std::string_view line) {
  if (!format_.has_vectors()) return 1;
  if (format_.value_stop > 0) return format_.value_stop - format_.value_column;
  Split(line);
  return static_cast<int64_t>(fields_.size()) - format_.value_column;
}

bool LineParser::LooksLikeHeader(std::string_view line) {
  Split(line);
  int64_t number;
  return fields_.size() == 2 && ParseNumber(fields_[0], number) &&
         ParseNumber(fields_[1], number);
}

Status LineParser::Parse(std::string_view line, int64_t width, Column& keys,
                         Column& values) {
  if (format_.word_vectors) {
    vector_.resize(width);
    TF_ASSIGN_OR_RETURN(const std::string_view token,
                        ParseVectorLine(line, width, vector_.data()));
    TF_RETURN_IF_ERROR(add_key_(token, keys));
    return values.Append(vector_.data(), width);
  }
  if (columns_needed_ > 0) {
    Split(line);
    if (fields_.size() < columns_needed_) {
      return InvalidArgument("found ", fields_.size(),
                             fields_.size() == 1 ? " column" : " columns",
                             " with delimiter ", Quote(format_.delimiter),
                             ", expected at least ", columns_needed_, ", in ",
                             Quote(line.substr(0, 80)));
    }
  }
  if (format_.key_column != kLineNumber)
    TF_RETURN_IF_ERROR(add_key_(
        format_.key_column == kWholeLine ? line : fields_[format_.key_column],
        keys));
  if (format_.value_column == kLineNumber) return OkStatus();
  if (format_.value_column == kWholeLine) return add_value_(line, values);
  if (const int64_t found = fields_.size() - format_.value_column;
      format_.value_stop == -1 && found != width) {
    return InvalidArgument("its vector has ", found, " values, expected ",
                           width, " as in the first line");
  }
  for (int64_t i = 0; i < width; ++i)
    TF_RETURN_IF_ERROR(add_value_(fields_[format_.value_column + i], values));
  return OkStatus();
}

}  // namespace ckpt

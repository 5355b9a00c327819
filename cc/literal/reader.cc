#include "cc/literal/reader.h"

#include <optional>

#include "absl/strings/str_split.h"
#include "cc/catalog/validate.h"
#include "cc/io/line_blocks.h"
#include "cc/literal/cell_text.h"
#include "cc/literal/writer.h"
#include "tensorflow/core/platform/denormal.h"

namespace ckpt {
namespace {

// Parses integers with commas between them. Blank text has none.
bool ParseList(std::string_view text, Dims& numbers) {
  numbers.clear();
  if (absl::StripAsciiWhitespace(text).empty()) return true;
  for (std::string_view item : absl::StrSplit(text, ',')) {
    if (!ParseNumber(item, numbers.emplace_back())) return false;
  }
  return true;
}

Status Expected(std::string_view what, std::string_view line) {
  if (!IsUtf8(line) || line.find('\0') != line.npos)
    return InvalidArgument("it is not UTF-8 text");
  return InvalidArgument("expected ", what, ", found ",
                         Quote(line.substr(0, 80)));
}

class LiteralParser {
 public:
  LiteralParser(DataType dtype, XlaType type, uint64_t max_bytes,
                absl::FunctionRef<StatusOr<void*>(const Dims&)> allocate)
      : dtype_(dtype),
        type_(type),
        max_bytes_(max_bytes),
        allocate_(allocate) {}

  Status AddLine(std::string_view line) {
    return cells_ ? AddCell(line) : ReadHeader(line);
  }

  Status Finish() const {
    if (!cells_)
      return InvalidArgument("it is empty; expected a shape such as f32[2,3]");
    const auto missing = std::find(seen_.begin(), seen_.end(), false);
    if (missing == seen_.end()) return OkStatus();
    return InvalidArgument("cell ", CellName(shape_, missing - seen_.begin()),
                           " is missing");
  }

 private:
  Status ReadHeader(std::string_view line) {
    const size_t open = line.find('['), close = line.find(']');
    const std::string_view layout =
        absl::StripAsciiWhitespace(line.substr(close + 1));
    // A layout changes nothing, since every cell names its coordinates.
    if (close == line.npos || open > close ||
        !ParseList(line.substr(open + 1, close - open - 1), shape_) ||
        (!layout.empty() && (layout.front() != '{' || layout.back() != '}'))) {
      return Expected("a shape such as f32[2,3]", line);
    }
    if (const std::string_view name =
            absl::StripAsciiWhitespace(line.substr(0, open));
        name != type_.name) {
      return InvalidArgument("the literal holds ", Quote(name), ", but dtype ",
                             DtypeName(dtype_), " needs ", type_.name);
    }
    Entry checked;
    if (const Status status = SetTypeAndShape(checked, dtype_, shape_);
        !status.ok())
      return InvalidArgument(status.message());
    const uint64_t count = NumElements(shape_),
                   shortest_line = 3 + 2 * shape_.size();
    if (count > max_bytes_ / shortest_line)
      return InvalidArgument(
          "shape ", ShapeText(shape_), " promises ", count,
          " cells, more than the file can hold; some are missing");
    TF_ASSIGN_OR_RETURN(cells_, allocate_(shape_));
    seen_.resize(count);
    return OkStatus();
  }

  Status AddCell(std::string_view line) {
    const size_t close = line.find(')');
    std::string_view text =
        absl::StripLeadingAsciiWhitespace(line.substr(close + 1));
    if (line.front() != '(' || close == line.npos ||
        !absl::ConsumePrefix(&text, ":") ||
        !ParseList(line.substr(1, close - 1), coordinates_)) {
      return Expected("a cell such as (0, 1): 2.5", line);
    }
    int64_t cell = coordinates_.size() == shape_.size() ? 0 : -1;
    for (size_t axis = 0; axis < shape_.size() && cell >= 0; ++axis) {
      cell = coordinates_[axis] >= 0 && coordinates_[axis] < shape_[axis]
                 ? cell * shape_[axis] + coordinates_[axis]
                 : -1;
    }
    if (cell < 0)
      return InvalidArgument("cell ", Quote(line.substr(0, close + 1)),
                             " is out of range for shape ", ShapeText(shape_));
    if (seen_[cell])
      return InvalidArgument("cell ", CellName(shape_, cell), " is repeated");
    seen_[cell] = true;
    bool parsed = false;
    VisitNumberType(dtype_, [&](auto zero) {
      parsed =
          ParseCell(text, type_, static_cast<decltype(zero)*>(*cells_)[cell]);
    });
    return parsed
               ? OkStatus()
               : Expected(absl::StrCat("a value of type ", type_.name), text);
  }

  const DataType dtype_;
  const XlaType type_;
  const uint64_t max_bytes_;
  const absl::FunctionRef<StatusOr<void*>(const Dims&)> allocate_;
  Dims shape_;
  Dims coordinates_;
  std::optional<void*> cells_;
  std::vector<bool> seen_;
};

}  // namespace

Status ReadLiteral(std::string_view path, DataType dtype,
                   const Workers& workers,
                   absl::FunctionRef<StatusOr<void*>(const Dims&)> allocate) {
  const tsl::port::ScopedDontFlushDenormal keep_subnormals;
  TF_ASSIGN_OR_RETURN(const XlaType type, XlaTypeOf(dtype));
  TF_ASSIGN_OR_RETURN(const auto blocks, LineBlocks::Open(path, 1 << 20));
  LiteralParser parser(dtype, type, blocks->max_bytes(), allocate);
  for (int64_t number = 1;;) {
    TF_RETURN_IF_ERROR(workers.CheckStop());
    TF_ASSIGN_OR_RETURN(std::string_view block, blocks->Next());
    if (block.empty())
      return WithContext(parser.Finish(), Quote(blocks->path()));
    for (; !block.empty(); ++number) {
      const std::string_view line = absl::StripAsciiWhitespace(TakeLine(block));
      if (line.empty()) continue;
      if (const Status status = parser.AddLine(line); !status.ok())
        return WithContext(
            status, absl::StrCat(Quote(blocks->path()), ", line ", number));
    }
  }
}

}  // namespace ckpt

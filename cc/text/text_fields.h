#ifndef CC_TEXT_TEXT_FIELDS_H_
#define CC_TEXT_TEXT_FIELDS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cc/table/column.h"

namespace ckpt {

// Stock's special column numbers.
inline constexpr int64_t kLineNumber = -1;
inline constexpr int64_t kWholeLine = -2;

// Where a line holds its key and its value.
struct LineFormat {
  DataType key_dtype;
  DataType value_dtype;
  int64_t key_column;
  int64_t value_column;
  // A vector takes the columns from `value_column` up to this one, or with -1
  // to the end of the line. 0 means a scalar.
  int64_t value_stop = 0;
  std::string delimiter = "\t";
  // Whether the vector is the line's last fields, and the key all before them.
  bool word_vectors = false;

  bool has_vectors() const { return value_stop != 0; }
  bool numbers_lines() const {
    return key_column == kLineNumber || value_column == kLineNumber;
  }
  Status Validate() const;
};

// Turns lines into keys and values. One for each thread.
class LineParser {
 public:
  explicit LineParser(const LineFormat& format);

  // Elements in the value of this line.
  int64_t Width(std::string_view line);

  // Whether the line is two integers, as word2vec's header is.
  bool LooksLikeHeader(std::string_view line);

  // Adds nothing for a line number. An error may leave part of the line added.
  Status Parse(std::string_view line, int64_t width, Column& keys,
               Column& values);

 private:
  using AddField = Status (*)(std::string_view, Column&);
  static AddField AdderFor(DataType dtype);

  void Split(std::string_view line);

  const LineFormat& format_;
  const AddField add_key_;
  const AddField add_value_;
  const uint64_t columns_needed_;
  std::vector<std::string_view> fields_;
  std::vector<float> vector_;
};

}  // namespace ckpt

#endif  // CC_TEXT_TEXT_FIELDS_H_

#ifndef CC_TEXT_TOKEN_LIST_H_
#define CC_TEXT_TOKEN_LIST_H_

#include <string>
#include <vector>

#include "cc/table/table.h"

namespace ckpt {

// Tokens with their ids, as a vocabulary's file gives them one by one.
class TokenList {
 public:
  // `unit` is what a message calls a place in the file, such as "line".
  TokenList(DataType dtype, std::string path, std::string unit,
            const std::string& spill_directory)
      : tokens_(dtype, spill_directory),
        ids_(tensorflow::DT_INT64, spill_directory),
        path_(std::move(path)),
        unit_(std::move(unit)) {}

  // Parses the token where tokens are integers.
  Status Add(std::string_view token, int64_t id, int64_t place);
  // One more than the highest id.
  int64_t numbers() const { return numbers_; }
  bool holds_strings() const { return tokens_.holds_strings(); }
  TableRows Finish() &&;

 private:
  Column tokens_;
  Column ids_;
  std::string path_;
  std::string unit_;
  int64_t numbers_ = 0;
  // The first row with each distance between a row and its place.
  std::vector<std::pair<int64_t, int64_t>> shifts_;
  // While every id is its row, `ids_` stays empty.
  bool numbered_in_order_ = true;
};

}  // namespace ckpt

#endif  // CC_TEXT_TOKEN_LIST_H_

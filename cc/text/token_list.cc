#include "cc/text/token_list.h"

#include <algorithm>

#include "cc/base/number_text.h"
#include "cc/table/memory_rows.h"

namespace ckpt {

Status TokenList::Add(std::string_view token, int64_t id, int64_t place) {
  const int64_t row = tokens_.size();
  if (int64_t number; tokens_.holds_strings()) {
    TF_RETURN_IF_ERROR(tokens_.Add(token));
  } else if (ParseNumber(token, number) &&
             (tokens_.dtype() == tensorflow::DT_INT64 ||
              number == static_cast<int32_t>(number))) {
    TF_RETURN_IF_ERROR(tokens_.Append(&number, 1));
  } else {
    return InvalidArgument(Quote(path_), ", ", unit_, " ", place, ": ",
                           Quote(token.substr(0, 80)), " is not a valid ",
                           DtypeName(tokens_.dtype()));
  }
  if (id != row && std::exchange(numbered_in_order_, false)) {
    for (int64_t earlier = 0; earlier < row; ++earlier)
      TF_RETURN_IF_ERROR(ids_.Append(&earlier, 1));
  }
  if (!numbered_in_order_) TF_RETURN_IF_ERROR(ids_.Append(&id, 1));
  if (shifts_.empty() || shifts_.back().second != place - row)
    shifts_.emplace_back(row, place - row);
  numbers_ = std::max(numbers_, id + 1);
  return OkStatus();
}

TableRows TokenList::Finish() && {
  const int64_t rows = tokens_.size();
  return {
      std::move(tokens_),
      numbered_in_order_ ? RowNumbers(rows) : ColumnRows(std::move(ids_), rows),
      Quote(path_), unit_, [shifts = std::move(shifts_)](int64_t row) {
        return row + std::prev(std::upper_bound(shifts.begin(), shifts.end(),
                                                std::pair(row, INT64_MAX)))
                         ->second;
      }};
}

}  // namespace ckpt

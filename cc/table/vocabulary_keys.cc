#include "cc/table/vocabulary_keys.h"

#include "absl/algorithm/container.h"

namespace ckpt {
namespace {

class TokensOfRows : public RowKeys {
 public:
  // Without `by_number`, the tokens are numbered in their order.
  TokensOfRows(const Table& tokens, int64_t first_row,
               const Table::ValueRows* by_number)
      : tokens_(tokens), first_row_(first_row), by_number_(by_number) {}

  DataType key_dtype() const override { return tokens_.key_dtype(); }
  int64_t size() const override { return tokens_.size(); }
  bool Holds(int64_t row) const override { return PlaceOf(row) != kNoRow; }

  Status RowsOf(const void* keys, int64_t count, int64_t* rows,
                const Workers& workers) const override {
    TF_RETURN_IF_ERROR(tokens_.Find(keys, count, &kNoRow, 1, rows, workers));
    for (int64_t& row : absl::MakeSpan(rows, count))
      row = row < 0 || row > INT64_MAX - first_row_ ? kNoRow : row + first_row_;
    return OkStatus();
  }

  Status KeysOf(absl::Span<const int64_t> rows, void* keys,
                const Workers& workers) const override {
    std::vector<int64_t> places;
    for (const int64_t row : rows) places.push_back(PlaceOf(row));
    return tokens_.KeysOf(places, keys, workers);
  }

 private:
  // Where the table has the first token of this row.
  int64_t PlaceOf(int64_t row) const {
    if (row < first_row_) return kNoRow;
    const int64_t number = row - first_row_;
    if (by_number_ == nullptr)
      return number < tokens_.source_rows() && tokens_.Holds(number) ? number
                                                                     : kNoRow;
    const auto found =
        absl::c_lower_bound(*by_number_, std::pair(number, kNoRow));
    return found != by_number_->end() && found->first == number ? found->second
                                                                : kNoRow;
  }

  const Table& tokens_;
  const int64_t first_row_;
  const Table::ValueRows* const by_number_;
};

}  // namespace

StatusOr<std::unique_ptr<RowKeys>> VocabularyKeys(const Table& tokens,
                                                  int64_t first_row,
                                                  const Workers& workers) {
  const RowSource& numbers = tokens.values();
  if (numbers.dtype() != tensorflow::DT_INT64 || !numbers.row_shape().empty())
    return InvalidArgument("a vocabulary's table must give int64 rows");
  const Table::ValueRows* by_number = nullptr;
  if (!numbers.is_row_numbers()) {
    TF_ASSIGN_OR_RETURN(by_number, tokens.RowsByValue(workers));
  }
  return std::make_unique<TokensOfRows>(tokens, first_row, by_number);
}

}  // namespace ckpt

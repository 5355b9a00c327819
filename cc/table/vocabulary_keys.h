#ifndef CC_TABLE_VOCABULARY_KEYS_H_
#define CC_TABLE_VOCABULARY_KEYS_H_

#include "cc/table/table.h"

namespace ckpt {

// The tokens of a matrix's rows. A token's row is `first_row` plus the number
// that `tokens` gives it. That table outlives the result.
StatusOr<std::unique_ptr<RowKeys>> VocabularyKeys(const Table& tokens,
                                                  int64_t first_row,
                                                  const Workers& workers);

}  // namespace ckpt

#endif  // CC_TABLE_VOCABULARY_KEYS_H_

#ifndef CC_TABLE_PACKED_WRITER_H_
#define CC_TABLE_PACKED_WRITER_H_

#include <optional>
#include <string>
#include <vector>

#include "cc/read/tensor_stream.h"
#include "cc/table/table.h"

namespace ckpt {

// Gives the parts of a search index of these float32 rows. It may keep large
// scratch files in the directory.
using IndexBuilder = std::function<StatusOr<std::vector<TensorStream>>(
    const RowSource& rows, const std::string& scratch_directory,
    const Workers& workers)>;

struct PackOptions {
  // A type to cast the values to.
  std::optional<DataType> dtype;
  // 8 or 4 to quantize them. With neither, quantized values stay as they are.
  int bits = 0;
  Progress progress;
  // The key whose row unknown tokens take, as an element of a Column.
  std::optional<std::string> oov_token;
  // Without one, values that stay as they are keep the index that they have.
  IndexBuilder search_index;
};

// Streams `values` into a packed table, with the rows that `index` holds and
// their keys, or without one all rows. Returns a warning if a cast ruins
// values. An index that spills is used up, even after an error.
StatusOr<std::vector<std::string>> WritePacked(std::string_view prefix,
                                               const KeyIndex* index,
                                               const RowSource& values,
                                               const PackOptions& options,
                                               const Workers& workers);

// The same for a whole table, which keeps its own unknown token.
StatusOr<std::vector<std::string>> WritePacked(std::string_view prefix,
                                               const Table& table,
                                               PackOptions options,
                                               const Workers& workers);

// Which rows of a matrix belong to the tokens of a vocabulary.
struct Placing {
  // From each token to its number.
  const Table& tokens;
  // The row of number 0.
  int64_t first_row = 0;
  // Further keys, for rows 0, 1, ..., as elements of a Column.
  std::vector<std::string> reserved;
};

// Packs those rows, with their tokens as keys. Fails if some token has no row.
StatusOr<std::vector<std::string>> WritePacked(std::string_view prefix,
                                               const Placing& placing,
                                               const RowSource& matrix,
                                               const PackOptions& options,
                                               const Workers& workers);

}  // namespace ckpt

#endif  // CC_TABLE_PACKED_WRITER_H_

#ifndef CC_TEXT_VECTOR_FILE_H_
#define CC_TEXT_VECTOR_FILE_H_

#include <string>

#include "cc/text/text_source.h"

namespace ckpt {

struct VectorFileOptions {
  DataType key_dtype = tensorflow::DT_STRING;
  bool validate_utf8 = true;
  std::string spill_directory;
};

// Tokens and float32 vectors from GloVe, fastText .vec or word2vec, text or
// binary. The width and any header come from the file.
StatusOr<TableRows> ReadVectorFile(std::string_view path,
                                   const VectorFileOptions& options,
                                   const Workers& workers,
                                   TextSummary& summary);

}  // namespace ckpt

#endif  // CC_TEXT_VECTOR_FILE_H_

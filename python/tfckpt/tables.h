#ifndef PYTHON_TFCKPT_TABLES_H_
#define PYTHON_TFCKPT_TABLES_H_

#include "cc/checkpoint/checkpoint.h"
#include "cc/table/key_index.h"
#include "python/tfckpt/interpreter.h"

namespace ckpt {

// The index of a packed table, which keeps its files open.
class PyKeyIndex {
 public:
  explicit PyKeyIndex(const CheckpointPtr& checkpoint);

  // The row of each key, or -1. `keys` is a list of str and bytes, or a
  // contiguous array of the keys' own integer type.
  py::array_t<int64_t> Find(const py::object& keys) const;

 private:
  std::optional<KeyIndex> index_;
};

// Defines that class as KeyIndex.
void DefineTables(py::module_& module);

}  // namespace ckpt

#endif  // PYTHON_TFCKPT_TABLES_H_

#include "cc/literal/writer.h"

#include "absl/strings/str_join.h"
#include "cc/io/atomic_file.h"
#include "cc/literal/cell_text.h"
#include "tensorflow/core/platform/denormal.h"

namespace ckpt {
namespace {

constexpr int64_t kCellsInTask = 4096;
constexpr int64_t kTasksInRound = 32;

Dims Coordinates(const Dims& shape, int64_t cell) {
  Dims coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; cell /= shape[axis])
    coordinates[axis] = cell % shape[axis];
  return coordinates;
}

template <typename T>
void FormatLines(const T* values, int64_t count, int64_t first_cell,
                 const Dims& shape, const XlaType& type, std::string& text) {
  const tsl::port::ScopedDontFlushDenormal keep_subnormals;
  Dims coordinates = Coordinates(shape, first_cell);
  std::string line(22 * shape.size() + kMaxCellChars + 16, '(');
  text.clear();
  for (int64_t i = 0; i < count; ++i) {
    char* at = &line[1];
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis > 0) at = PutText(", ", at);
      at = std::to_chars(at, at + 20, coordinates[axis]).ptr;
    }
    at = PutText("\n", FormatCell(values[i], type, PutText("): ", at)));
    text.append(line.data(), at - line.data());
    for (size_t axis = shape.size();
         axis-- > 0 && ++coordinates[axis] == shape[axis];)
      coordinates[axis] = 0;
  }
}

}  // namespace

std::string CellName(const Dims& shape, int64_t cell) {
  return absl::StrCat("(", absl::StrJoin(Coordinates(shape, cell), ", "), ")");
}

Status FormatLiteral(const TensorStream& tensor, const Workers& workers,
                     absl::FunctionRef<Status(std::string_view)> write) {
  TF_ASSIGN_OR_RETURN(const XlaType type, XlaTypeOf(tensor.dtype));
  TF_RETURN_IF_ERROR(write(
      absl::StrCat(type.name, "[", absl::StrJoin(tensor.shape, ","), "]\n")));
  std::vector<std::string> texts(kTasksInRound);
  int64_t cells_done = 0;
  return tensor.scan([&](const void* elements, int64_t count) {
    const int64_t first_cell = std::exchange(cells_done, cells_done + count);
    return Workers().ForRanges(
        count, kCellsInTask * kTasksInRound, [&](int64_t begin, int64_t end) {
          const int64_t tasks = (end - begin + kCellsInTask - 1) / kCellsInTask;
          TF_RETURN_IF_ERROR(workers.ForEach(tasks, [&](int64_t task) {
            const int64_t at = begin + task * kCellsInTask;
            // Strings side by side would share a cache line between threads.
            std::string text = std::move(texts[task]);
            VisitNumberType(tensor.dtype, [&](auto zero) {
              FormatLines(static_cast<const decltype(zero)*>(elements) + at,
                          std::min(kCellsInTask, end - at), first_cell + at,
                          tensor.shape, type, text);
            });
            texts[task] = std::move(text);
            return OkStatus();
          }));
          for (int64_t task = 0; task < tasks; ++task)
            TF_RETURN_IF_ERROR(write(texts[task]));
          return OkStatus();
        });
  });
}

Status WriteLiteral(std::string_view path, const TensorStream& tensor,
                    const Workers& workers) {
  TF_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  TF_RETURN_IF_ERROR(FormatLiteral(tensor, workers, [&](std::string_view text) {
    return file->Append(text);
  }));
  return file->Commit();
}

}  // namespace ckpt

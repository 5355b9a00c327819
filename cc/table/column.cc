#include "cc/table/column.h"

namespace ckpt {

Status Column::Append(const void* elements, int64_t count) {
  if (count == 0) return OkStatus();
  if (!holds_strings())
    return Add({static_cast<const char*>(elements), count * number_size_});
  for (int64_t i = 0; i < count; ++i)
    TF_RETURN_IF_ERROR(Add(static_cast<const tstring*>(elements)[i]));
  return OkStatus();
}

Status Column::Append(const Column& other) {
  const int64_t count = other.size(), before = size();
  if (!holds_strings() || count == 0) return Append(other.bytes_.data(), count);
  const uint64_t base = bytes_.size();
  if ((base + other.bytes_.size()) >> 32 != wraps_.size()) {
    for (int64_t i = 0; i < count; ++i) TF_RETURN_IF_ERROR(Add(other[i]));
    return OkStatus();
  }
  TF_RETURN_IF_ERROR(bytes_.Grow(other.bytes_.size()));
  TF_RETURN_IF_ERROR(ends_.Grow(other.ends_.size()));
  std::memcpy(bytes_.data() + base, other.bytes_.data(), other.bytes_.size());
  uint32_t* to = ends_.data<uint32_t>() + before;
  const uint32_t* from = other.ends_.data<uint32_t>();
  for (int64_t i = 0; i < count; ++i) to[i] = base + from[i];
  return OkStatus();
}

void Column::CopyTo(int64_t first, int64_t count, void* out) const {
  if (holds_strings()) {
    for (int64_t i = 0; i < count; ++i)
      AssignText(static_cast<tstring*>(out)[i], (*this)[first + i]);
  } else if (count > 0) {
    std::memcpy(out, bytes_.data() + first * number_size_,
                count * number_size_);
  }
}

Status Column::Scan(int64_t first, int64_t count, const Workers& workers,
                    ChunkVisitor visit) const {
  std::vector<tstring> views;
  return Workers().ForRanges(count, 1 << 16, [&](int64_t begin, int64_t end) {
    TF_RETURN_IF_ERROR(workers.CheckStop());
    if (!holds_strings())
      return visit((*this)[first + begin].data(), end - begin);
    views.resize(end - begin);
    for (int64_t i = begin; i < end; ++i)
      views[i - begin].assign_as_view((*this)[first + i]);
    return visit(views.data(), views.size());
  });
}

absl::flat_hash_set<std::string_view> SetOf(const Column& column) {
  absl::flat_hash_set<std::string_view> elements;
  for (int64_t i = 0; i < column.size(); ++i) elements.insert(column[i]);
  return elements;
}

void Column::Truncate(int64_t size) {
  bytes_.Shrink(holds_strings() ? StringBegin(size) : size * number_size_);
  if (!holds_strings()) return;
  ends_.Shrink(size * sizeof(uint32_t));
  wraps_.resize(bytes_.size() >> 32);
}

}  // namespace ckpt

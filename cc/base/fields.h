#ifndef CC_BASE_FIELDS_H_
#define CC_BASE_FIELDS_H_

#include <cstdint>
#include <cstring>
#include <string_view>

namespace ckpt {

// From an address of any alignment.
template <typename T>
[[gnu::always_inline]] inline T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Takes little-endian fields off the front of a binary record. Past its end,
// fields are zero or empty, and ok() turns false.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(uint64_t size) {
    if (size > rest_.size()) {
      ok_ = false;
      return rest_ = {};
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  // Of at most eight bytes.
  uint64_t Number(int size) {
    uint64_t value = 0;
    Bytes(size).copy(reinterpret_cast<char*>(&value), size);
    return value;
  }

  Fields& Skip(uint64_t size) {
    Bytes(size);
    return *this;
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace ckpt

#endif  // CC_BASE_FIELDS_H_

#ifndef CC_BASE_STATUS_H_
#define CC_BASE_STATUS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "tensorflow/core/platform/errors.h"
#include "tensorflow/core/platform/statusor.h"

namespace ckpt {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;

template <typename... Args>
Status DataLoss(const Args&... args) {
  return absl::DataLossError(absl::StrCat(args...));
}
template <typename... Args>
Status InvalidArgument(const Args&... args) {
  return absl::InvalidArgumentError(absl::StrCat(args...));
}
template <typename... Args>
Status NotFound(const Args&... args) {
  return absl::NotFoundError(absl::StrCat(args...));
}
template <typename... Args>
Status FailedPrecondition(const Args&... args) {
  return absl::FailedPreconditionError(absl::StrCat(args...));
}
template <typename... Args>
Status PastLimit(const Args&... args) {
  return absl::ResourceExhaustedError(absl::StrCat(args...));
}

// Whether an error says nothing about the data, so that another try may work.
inline bool IsPassing(const Status& status) {
  if (status.ok()) return false;
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsAborted(status) || absl::IsCancelled(status) ||
         absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status) ||
         absl::IsUnknown(status) || absl::IsInternal(status);
}

// Puts `context` before the message of an error, keeping its code.
Status WithContext(const Status& status, std::string_view context);

bool IsUtf8(std::string_view text);

// Quotes users' bytes for a message: valid UTF-8 with controls escaped, cut
// short where it is very long.
std::string Quote(std::string_view text);

}  // namespace ckpt

#endif  // CC_BASE_STATUS_H_

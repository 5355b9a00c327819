#ifndef CC_CHECKPOINT_EXTRACT_PLAN_H_
#define CC_CHECKPOINT_EXTRACT_PLAN_H_

#include <optional>
#include <string>
#include <vector>

#include "cc/checkpoint/extract.h"

namespace ckpt {

// A pattern is a tensor's name or, if no tensor has that name, a glob over
// keys, object paths and variables' names. One that fits nothing is NotFound.
struct ExtractRequest {
  // Each pattern, and the name to store it under. A glob keeps the keys.
  std::vector<std::pair<std::string, std::string>> wanted;
  bool all = false;
  std::vector<std::string> exclude;
  bool without_optimizer = false;
  // Old and new names. Where both end in "/", they are the starts of names.
  std::vector<std::pair<std::string, std::string>> rename;
  std::optional<DataType> dtype;
};

// Tensors that come by a glob or with all are cast only within their kind, and
// bring the object graph along where the destination can hold it.
StatusOr<std::vector<Extracted>> PlanExtract(const Checkpoint& checkpoint,
                                             const ExtractRequest& request,
                                             std::string_view destination);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_EXTRACT_PLAN_H_

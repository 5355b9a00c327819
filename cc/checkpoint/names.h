#ifndef CC_CHECKPOINT_NAMES_H_
#define CC_CHECKPOINT_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "cc/catalog/catalog.h"

namespace tensorflow {
class TrackableObjectGraph;
}

namespace ckpt {

inline constexpr std::string_view kVariableSuffix =
    "/.ATTRIBUTES/VARIABLE_VALUE";

inline constexpr std::string_view kObjectGraphKey =
    "_CHECKPOINTABLE_OBJECT_GRAPH";

Status ParseObjectGraph(const Entry& graph,
                        tensorflow::TrackableObjectGraph& proto);

// The names that variables had in the program that saved them: from the object
// graph, or where there is none, the stored keys and the catalog's aliases.
class VariableNames {
 public:
  VariableNames() = default;
  explicit VariableNames(const Catalog& catalog);

  // Empty where the file gives none.
  std::string_view NameOf(const Entry& entry) const;

  // Variables with this name; failing that, those whose name ends in "/name",
  // and then in ".name".
  std::vector<const Entry*> Matches(std::string_view name) const;

  // Why the object graph could not be read, if it could not.
  const Status& error() const { return error_; }

 private:
  Status ReadObjectGraph(const Catalog& catalog, const Entry& graph);

  absl::flat_hash_map<const Entry*, std::string> names_;
  // Each name reversed, and sorted, so that names with one ending are adjacent.
  std::vector<std::pair<std::string, const Entry*>> reversed_;
  Status error_;
};

// The end of a message that offers the names closest to a missing one.
std::string Suggestions(std::string_view name,
                        const std::vector<Entry>& entries,
                        const VariableNames& names);

}  // namespace ckpt

#endif  // CC_CHECKPOINT_NAMES_H_

#include "cc/checkpoint/object_graph.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cc/io/directory.h"
#include "tensorflow/core/protobuf/trackable_object_graph.pb.h"

namespace ckpt {
namespace {

using Graph = tensorflow::TrackableObjectGraph;

template <typename Field, typename Predicate>
void RemoveFromField(Field* field, Predicate remove) {
  field->erase(std::remove_if(field->begin(), field->end(), remove),
               field->end());
}

// An attribute's key is a tensor's, or the start of a few, as for a table.
std::vector<const Entry*> TensorsOf(const Checkpoint& checkpoint,
                                    std::string_view key) {
  if (const Entry* entry = checkpoint.FindKey(key)) return {entry};
  const auto& entries = checkpoint.entries();
  std::vector<const Entry*> found;
  for (auto at = std::partition_point(
           entries.begin(), entries.end(),
           [&](const Entry& entry) { return entry.name < key; });
       !key.empty() && at != entries.end() && absl::StartsWith(at->name, key);
       ++at)
    found.push_back(&*at);
  return found;
}

bool IsOptimizer(const Graph::TrackableObject& node,
                 std::string_view attribute) {
  const auto has = [&](std::string_view name) {
    return absl::c_any_of(node.children(), [&](const auto& child) {
      return child.local_name() == name;
    });
  };
  return attribute == "optimizer" || node.slot_variables_size() > 0 ||
         (has("_iterations") && has("_variables")) ||
         (has("iter") && has("learning_rate"));
}

// Keras names a group for it. TensorFlow 1 names each slot after its optimizer.
bool IsNamedAsOptimizerState(std::string_view key) {
  static constexpr std::string_view kSlots[] = {
      "Adam",      "Adam_1", "Adagrad",  "Adadelta", "Adadelta_1",
      "Ftrl",      "Ftrl_1", "Momentum", "RMSProp",  "RMSProp_1",
      "RMSProp_2", "adam_m", "adam_v"};
  const std::string_view first = key.substr(0, key.find_first_of("/\\")),
                         last = Basename(key);
  return first == "optimizer" || first == "optimizer_weights" ||
         last == "beta1_power" || last == "beta2_power" ||
         (last != key && absl::c_linear_search(kSlots, last));
}

}  // namespace

StatusOr<std::string> PrunedObjectGraph(
    const Checkpoint& checkpoint,
    const std::map<std::string, std::string>& new_keys) {
  Graph graph;
  TF_RETURN_IF_ERROR(
      ParseObjectGraph(*checkpoint.FindKey(kObjectGraphKey), graph));
  std::set<int> emptied;
  for (int id = 0; id < graph.nodes_size(); ++id) {
    auto* attributes = graph.mutable_nodes(id)->mutable_attributes();
    if (attributes->empty()) continue;
    RemoveFromField(attributes, [&](const auto& attribute) {
      const auto tensors = TensorsOf(checkpoint, attribute.checkpoint_key());
      return absl::c_any_of(tensors, [&](const Entry* entry) {
        const auto kept = new_keys.find(entry->name);
        return kept == new_keys.end() ||
               (entry->name != attribute.checkpoint_key() &&
                kept->second != entry->name);
      });
    });
    for (auto& attribute : *attributes) {
      if (const auto kept =
              new_keys.find(std::string(attribute.checkpoint_key()));
          kept != new_keys.end())
        attribute.set_checkpoint_key(kept->second);
    }
    if (attributes->empty() && graph.nodes(id).children_size() == 0)
      emptied.insert(id);
  }
  for (auto& node : *graph.mutable_nodes()) {
    RemoveFromField(node.mutable_children(), [&](const auto& child) {
      return emptied.count(child.node_id()) > 0;
    });
    RemoveFromField(node.mutable_slot_variables(), [&](const auto& slot) {
      return emptied.count(slot.slot_variable_node_id()) +
                 emptied.count(slot.original_variable_node_id()) >
             0;
    });
  }
  return graph.SerializeAsString();
}

StatusOr<std::set<const Entry*>> OptimizerState(const Checkpoint& checkpoint) {
  std::set<const Entry*> state;
  const Entry* stored = checkpoint.FindKey(kObjectGraphKey);
  if (stored == nullptr) {
    for (const Entry& entry : checkpoint.entries()) {
      if (IsNamedAsOptimizerState(entry.name)) state.insert(&entry);
    }
    return state;
  }
  Graph graph;
  TF_RETURN_IF_ERROR(ParseObjectGraph(*stored, graph));
  // A key names only the shortest way to its variable, which for a Keras
  // model's weights often leads through the optimizer. So this goes by the
  // graph.
  std::vector<bool> needed(graph.nodes_size());
  std::vector<std::pair<int, std::string_view>> pending = {{0, ""}};
  while (!pending.empty()) {
    const auto [id, attribute] = pending.back();
    pending.pop_back();
    if (id < 0 || id >= graph.nodes_size() || needed[id]) continue;
    needed[id] = true;
    const bool optimizer = IsOptimizer(graph.nodes(id), attribute);
    for (const auto& child : graph.nodes(id).children()) {
      if (!optimizer || child.local_name() == "_trainable_variables")
        pending.emplace_back(child.node_id(), child.local_name());
    }
  }
  for (int id = 0; id < graph.nodes_size(); ++id) {
    for (const auto& attribute : graph.nodes(id).attributes()) {
      if (needed[id]) break;
      for (const Entry* entry :
           TensorsOf(checkpoint, attribute.checkpoint_key()))
        state.insert(entry);
    }
  }
  return state;
}

}  // namespace ckpt

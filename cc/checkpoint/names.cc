#include "cc/checkpoint/names.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/read/slices.h"
#include "tensorflow/core/lib/gtl/edit_distance.h"
#include "tensorflow/core/protobuf/trackable_object_graph.pb.h"

namespace ckpt {
namespace {

std::string Reversed(std::string_view text) {
  return std::string(text.rbegin(), text.rend());
}

// Compares `name` with the end of `candidate`, since ends are valid names.
int64_t Distance(std::string_view name, std::string_view candidate) {
  constexpr size_t kCompared = 64;
  const auto tail = [](std::string_view text, size_t size) {
    text.remove_prefix(text.size() - std::min(size, text.size()));
    return absl::MakeConstSpan(text.data(), text.size());
  };
  const size_t size = std::min(name.size(), kCompared);
  if (absl::StrContains(candidate, name)) return 0;
  return tensorflow::gtl::LevenshteinDistance(
      tail(name, size), tail(candidate, size + 1), std::equal_to<char>());
}

// model.export stores some weights twice, and either copy answers.
bool AreCopies(const Entry& a, const Entry& b) {
  const auto same = [](const Piece& x, const Piece& y) {
    return x.crc && x.crc == y.crc && x.start == y.start;
  };
  return a.error.ok() && b.error.ok() && a.dtype == b.dtype &&
         a.shape == b.shape &&
         std::equal(a.pieces.begin(), a.pieces.end(), b.pieces.begin(),
                    b.pieces.end(), same);
}

}  // namespace

Status ParseObjectGraph(const Entry& graph,
                        tensorflow::TrackableObjectGraph& proto) {
  TF_RETURN_IF_ERROR(graph.error);
  if (graph.dtype != tensorflow::DT_STRING || !graph.shape.empty())
    return DataLoss("the object graph is not one string");
  tstring serialized;
  TF_RETURN_IF_ERROR(ReadWhole(graph, &serialized, Workers()));

  if (serialized.size() > INT32_MAX ||
      !proto.ParseFromString(std::string_view(serialized)))
    return DataLoss("the object graph is unreadable");
  return OkStatus();
}

VariableNames::VariableNames(const Catalog& catalog) {
  if (const Entry* graph = catalog.FindKey(kObjectGraphKey)) {
    error_ = ReadObjectGraph(catalog, *graph);
    for (const auto& [entry, name] : names_)
      reversed_.emplace_back(Reversed(name), entry);
  } else {
    for (const Entry& entry : catalog.entries)
      reversed_.emplace_back(Reversed(entry.name), &entry);
    for (const auto& [key, alias] : catalog.aliases) {
      if (const Entry* entry = catalog.FindKey(key)) {
        names_.try_emplace(entry, alias);
        reversed_.emplace_back(Reversed(alias), entry);
      }
    }
  }
  std::sort(reversed_.begin(), reversed_.end());
}

Status VariableNames::ReadObjectGraph(const Catalog& catalog,
                                      const Entry& graph) {
  tensorflow::TrackableObjectGraph proto;
  TF_RETURN_IF_ERROR(ParseObjectGraph(graph, proto));
  for (const auto& node : proto.nodes()) {
    for (const auto& attribute : node.attributes()) {
      const Entry* entry = catalog.FindKey(attribute.checkpoint_key());
      if (entry != nullptr && !attribute.full_name().empty())
        names_[entry] = attribute.full_name();
    }
  }
  return OkStatus();
}

std::string_view VariableNames::NameOf(const Entry& entry) const {
  const auto found = names_.find(&entry);
  return found == names_.end() ? std::string_view() : found->second;
}

std::vector<const Entry*> VariableNames::Matches(std::string_view name) const {
  std::vector<const Entry*> matches;
  for (const char* before : {"", "/", "."}) {
    const bool whole = *before == '\0';
    const std::string wanted = Reversed(name) + before;
    absl::flat_hash_set<const Entry*> seen;
    auto at = std::partition_point(
        reversed_.begin(), reversed_.end(),
        [&](const auto& item) { return item.first < wanted; });
    for (; at != reversed_.end() &&
           (whole ? at->first == wanted : absl::StartsWith(at->first, wanted));
         ++at) {
      const bool copy = !matches.empty() && at->first == std::prev(at)->first &&
                        AreCopies(*at->second, *matches.back());
      if (!copy && seen.insert(at->second).second)
        matches.push_back(at->second);
    }
    if (!matches.empty()) break;
  }
  return matches;
}

std::string Suggestions(std::string_view name,
                        const std::vector<Entry>& entries,
                        const VariableNames& names) {
  constexpr size_t kShown = 3;
  name = absl::StripSuffix(name, kVariableSuffix);
  std::set<std::tuple<int64_t, size_t, std::string_view>> closest;
  for (const Entry& entry : entries) {
    for (std::string_view candidate :
         {absl::StripSuffix(entry.name, kVariableSuffix),
          names.NameOf(entry)}) {
      if (!candidate.empty())
        closest.emplace(Distance(name, candidate), candidate.size(), candidate);
      if (closest.size() > kShown) closest.erase(std::prev(closest.end()));
    }
  }
  std::string text;
  for (const auto& item : closest)
    absl::StrAppend(&text, text.empty() ? "; the closest names are " : ", ",
                    Quote(std::get<2>(item)));
  return text;
}

}  // namespace ckpt

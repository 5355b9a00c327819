#include "cc/checkpoint/extract.h"

#include "cc/checkpoint/object_graph.h"
#include "cc/formats/writer.h"

namespace ckpt {

StatusOr<std::vector<std::string>> Extract(
    const Checkpoint& checkpoint, const std::vector<Extracted>& tensors,
    std::string_view destination, const Workers& workers,
    const Progress& progress) {
  TF_RETURN_IF_ERROR(CheckPlainPrefix(destination));
  std::vector<CastLoss> losses(tensors.size());
  std::vector<TensorStream> streams;
  for (const auto& [entry, name, dtype] : tensors) {
    TF_ASSIGN_OR_RETURN(
        TensorStream stream,
        StreamOf(*entry, name, dtype, workers, &losses[streams.size()]));
    if (entry->name == kObjectGraphKey && name == kObjectGraphKey) {
      std::map<std::string, std::string> new_keys;
      for (const Extracted& tensor : tensors)
        new_keys[tensor.entry->name] = tensor.name;
      TF_ASSIGN_OR_RETURN(const tstring graph,
                          PrunedObjectGraph(checkpoint, new_keys));
      stream.scan = [graph](ChunkVisitor visit) { return visit(&graph, 1); };
    }
    streams.push_back(WithProgress(std::move(stream), progress));
  }
  TF_RETURN_IF_ERROR(
      WriteCheckpoint(destination, std::move(streams), checkpoint.metadata()));
  std::vector<std::string> warnings;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const std::string lost = losses[i].Text(); !lost.empty())
      warnings.push_back(absl::StrCat(Describe(*tensors[i].entry), ": ", lost,
                                      " in the cast to ",
                                      DtypeName(tensors[i].dtype)));
  }
  return warnings;
}

}  // namespace ckpt

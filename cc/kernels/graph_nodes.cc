#include "cc/kernels/graph_nodes.h"

#include "tensorflow/core/graph/node_builder.h"

namespace ckpt {

Node* AddNode(const GraphDefBuilder::Options& options, std::string_view op,
              const std::vector<Node*>& inputs) {
  if (options.HaveError()) return nullptr;
  // A node's name cannot be derived from that of a namespaced op.
  tensorflow::NodeBuilder builder(options.GetNameForOp("ckpt"), op,
                                  options.op_registry());
  for (Node* input : inputs) builder.Input(input);
  return options.FinalizeBuilder(&builder);
}

Node* AddConstant(GraphDefBuilder* builder, const Tensor& value) {
  return AddNode(
      builder->opts().WithAttr("dtype", value.dtype()).WithAttr("value", value),
      "Const", {});
}

AddValue ReaderRecipe(CheckpointPtr checkpoint) {
  const Tensor path(tstring(checkpoint->path()));
  const OpenOptions options = checkpoint->options();
  // A bundle's fingerprint costs no reading, so its files need not be held.
  StatusOr<std::string> known;
  if (checkpoint->format() == Format::kBundle)
    known = std::exchange(checkpoint, nullptr)->Fingerprint();
  return [=](GraphDefBuilder* builder) -> StatusOr<Node*> {
    TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                        checkpoint ? checkpoint->Fingerprint() : known);
    return AddNode(builder->opts()
                       .WithAttr("verify", options.verify)
                       .WithAttr("mmap", options.mmap)
                       .WithAttr("fingerprint", fingerprint),
                   "Ckpt>Reader", {AddConstant(builder, path)});
  };
}

}  // namespace ckpt

#include "cc/tf/common/graph_nodes.h"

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

}  // namespace ckpt

#ifndef CC_TF_COMMON_GRAPH_NODES_H_
#define CC_TF_COMMON_GRAPH_NODES_H_

// Builds the graphs that recreate a resource in another process.

#include <string_view>
#include <vector>

#include "cc/tf/common/kernel.h"
#include "tensorflow/core/graph/graph_def_builder.h"

namespace ckpt {

using tensorflow::GraphDefBuilder;
using tensorflow::Node;

// Null after an error, which the builder keeps.
Node* AddNode(const GraphDefBuilder::Options& options, std::string_view op,
              const std::vector<Node*>& inputs);

Node* AddConstant(GraphDefBuilder* builder, const Tensor& value);

// Adds a node that gives a value.
using AddValue = std::function<StatusOr<Node*>(GraphDefBuilder*)>;

}  // namespace ckpt

#endif  // CC_TF_COMMON_GRAPH_NODES_H_

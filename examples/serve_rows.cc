// A C++ program that links the ops, and prints the first row of a float32
// tensor. docs/install.md says how to run it.

#include <iostream>
#include <memory>
#include <vector>

#include "tensorflow/core/graph/graph_def_builder.h"
#include "tensorflow/core/graph/node_builder.h"
#include "tensorflow/core/public/session.h"

namespace tf = tensorflow;

absl::Status PrintFirstRow(const char* path, const char* name) {
  tf::GraphDefBuilder builder;
  const auto constant = [&](const tf::Tensor& value) {
    return tf::ops::SourceOp("Const", builder.opts()
                                          .WithAttr("dtype", value.dtype())
                                          .WithAttr("value", value));
  };
  const auto named = [&](const char* node) {
    return builder.opts().WithName(node).WithAttr("dtype", tf::DT_FLOAT);
  };
  tf::Node* reader = tf::ops::UnaryOp("Ckpt>Reader", constant(tf::Tensor(path)),
                                      builder.opts().WithName("reader"));
  tf::Node* tensor = tf::ops::BinaryOp(
      "Ckpt>Tensor", reader, constant(tf::Tensor(name)), named("tensor"));
  tf::ops::BinaryOp("Ckpt>Slice", tensor, constant(tf::Tensor(int64_t{0})),
                    named("row").WithAttr("kinds", "i"));

  tf::GraphDef graph;
  TF_RETURN_IF_ERROR(builder.ToGraphDef(&graph));
  const std::unique_ptr<tf::Session> session(tf::NewSession({}));
  TF_RETURN_IF_ERROR(session->Create(graph));
  std::vector<tf::Tensor> outputs;
  TF_RETURN_IF_ERROR(session->Run({}, {"row"}, {}, &outputs));
  std::cout << outputs[0].DebugString(/*num_values=*/8) << "\n";
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3
          ? PrintFirstRow(argv[1], argv[2])
          : absl::InvalidArgumentError("usage: serve_rows CHECKPOINT NAME");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

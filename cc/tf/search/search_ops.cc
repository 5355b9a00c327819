// Ops that find the best rows for queries.
#include "cc/tf/serving/served_rows.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {
namespace {

// The queries' last axes are a row's, and k takes their place.
Status TopKShape(InferenceContext* c, int row_rank) {
  if (row_rank < 1) return tensorflow::shape_inference::UnknownShape(c);
  ShapeHandle shape;
  tensorflow::shape_inference::DimensionHandle k;
  TF_RETURN_IF_ERROR(c->WithRankAtLeast(c->input(1), row_rank, &shape));
  TF_RETURN_IF_ERROR(c->Subshape(shape, 0, -row_rank, &shape));
  TF_RETURN_IF_ERROR(c->MakeDimForScalarInput(2, &k));
  TF_RETURN_IF_ERROR(c->Concatenate(shape, c->Vector(k), &shape));
  c->set_output(0, shape);
  c->set_output(1, shape);
  return ScalarInputs(c, {2});
}

Status TensorTopKShape(InferenceContext* c) {
  ShapeHandle row;
  TF_RETURN_IF_ERROR(RowShape(c, &row));
  return TopKShape(c, c->Rank(row));
}

}  // namespace

// The filters are lists that may be empty. `exclude` is one tensor, whose last
// axis holds padded lists, or else values and their int64 splits. `allow` is
// keys, or a boolean for each row.
#define CKPT_SEARCH_ARGUMENTS                                       \
  Input("queries: T")                                               \
      .Input("k: int64")                                            \
      .Input("exclude: Texclude")                                   \
      .Input("allow: Tallow")                                       \
      .Input("bias: Tbias")                                         \
      .Output("scores: T")                                          \
      .Attr("T: {float, double}")                                   \
      .Attr("Texclude: list({string, int32, int64}) >= 0 = []")     \
      .Attr("Tallow: list({string, int32, int64, bool}) >= 0 = []") \
      .Attr("Tbias: list({float, double}) >= 0 = []")               \
      .Attr("recall: float = 1")                                    \
      .Attr("metric: {'dot', 'cosine', 'l2'} = 'dot'")

#define CKPT_SEARCH_KEYS \
  Output("keys: Tkeys").Attr("Tkeys: {string, int32, int64}")

REGISTER_OP("Ckpt>TopK")
    .Input("tensor: resource")
    .CKPT_SEARCH_ARGUMENTS.Output("rows: int64")
    .SetShapeFn(TensorTopKShape);

REGISTER_OP("Ckpt>MatrixTopK")
    .Input("matrix: Trows")
    .CKPT_SEARCH_ARGUMENTS.Output("rows: int64")
    .Attr("Trows: {half, bfloat16, float, double}")
    .SetShapeFn([](InferenceContext* c) { return TopKShape(c, 1); });

REGISTER_OP("Ckpt>TableTopK")
    .Input("table: resource")
    .CKPT_SEARCH_ARGUMENTS.CKPT_SEARCH_KEYS.SetShapeFn([](InferenceContext* c) {
      return TopKShape(c, c->Rank(HandleShape(c, 1)));
    });

// Searches the rows that have a token. `vocabulary` is a table that gives each
// token's row, counted from `first_row`.
REGISTER_OP("Ckpt>VocabularyTopK")
    .Input("tensor: resource")
    .CKPT_SEARCH_ARGUMENTS.CKPT_SEARCH_KEYS.Input("vocabulary: resource")
    .Attr("first_row: int >= 0 = 0")
    .SetShapeFn(TensorTopKShape);

// The next two are for an embedding that takes any key, or for one shard of it.
REGISTER_OP("Ckpt>EmbeddingTopK")
    .Input("embedding: resource")
    .CKPT_SEARCH_ARGUMENTS.CKPT_SEARCH_KEYS.Attr("shard: int >= 0 = 0")
    .Attr("shards: int >= 1 = 1")
    .SetShapeFn([](InferenceContext* c) { return TopKShape(c, 1); });

// In the order of the rows in that search.
REGISTER_OP("Ckpt>EmbeddingKeys")
    .Input("embedding: resource")
    .CKPT_SEARCH_KEYS.Attr("shard: int >= 0 = 0")
    .Attr("shards: int >= 1 = 1")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      return ScalarInputs(c, {0});
    });

}  // namespace ckpt

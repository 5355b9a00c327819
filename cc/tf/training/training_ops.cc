// Ops on a MutableRows, which cc/training/mutable_rows.h describes.
#include "cc/tf/serving/pool_op.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {
namespace {

Status HandleIsScalar(InferenceContext* c) { return ScalarInputs(c, {0}); }

constexpr char kKeyType[] = "Tkeys: {string, int32, int64}";

}  // namespace

// As in Optimizer.
#define CKPT_OPTIMIZER_ATTRS                                                 \
  Attr(                                                                      \
      "rule: {'sgd', 'momentum', 'nesterov', 'adagrad', 'adam', 'amsgrad', " \
      "'rmsprop', 'rowwise_adagrad'} = 'sgd'")                               \
      .Attr("momentum: float = 0")                                           \
      .Attr("beta_1: float = 0")                                             \
      .Attr("beta_2: float = 0")                                             \
      .Attr("first_decay: float = 0")                                        \
      .Attr("second_decay: float = 0")                                       \
      .Attr("epsilon: float = 0")

// A VectorColumn. Without a reader it has no base, and without `keys` those are
// row numbers.
#define CKPT_COLUMN_INPUTS          \
  Input("reader: bases * resource") \
      .Input("keys: string")        \
      .Input("values: string")      \
      .Attr("bases: int >= 0")
#define CKPT_INITIAL_ATTRS                                                    \
  Attr(                                                                       \
      "initializer: {'constant', 'uniform', 'normal', 'truncated_normal'} = " \
      "'constant'")                                                           \
      .Attr("offset: float = 0")                                              \
      .Attr("scale: float = 0")                                               \
      .Attr("initial_seed: int = 0")

// An empty resource, which Ckpt>OpenEmbedding must open before any other use.
REGISTER_OP("Ckpt>MutableEmbedding")
    .Output("embedding: resource")
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .SetIsStateful()
    .SetShapeFn(AllScalars);

// An open embedding stays as it is. `rows` is as in VectorColumns. The
// optimizer is that of Ckpt>EmbeddingApply.
REGISTER_OP("Ckpt>OpenEmbedding")
    .Input("embedding: resource")
    .CKPT_COLUMN_INPUTS.Attr("key_dtype: {string, int32, int64}")
    .Attr("dim: int")
    .CKPT_OPTIMIZER_ATTRS.Attr("initial_accumulator: float = 0")
    .CKPT_INITIAL_ATTRS.Attr("memory_limit: int = -1")
    .Attr("directory: string = ''")
    .Attr("rows: int = -1")
    .Attr("dtype: type = DT_FLOAT")
    .Attr("min_count: int = 1")
    .Attr("max_idle_steps: int = -1")
    .Attr("capacity: int = -1")
    .SetShapeFn(AllScalars);

// MutableRows::Rearrange. `column`, unless it is -1, starts anew, or as a copy
// of `like`.
REGISTER_OP("Ckpt>EmbeddingSetColumn")
    .Input("embedding: resource")
    .CKPT_COLUMN_INPUTS.CKPT_INITIAL_ATTRS.Attr("column: int = -1")
    .Attr("like: int = -1")
    .Attr("dropped: list(int) = []")
    .Attr("rows: int = -1")
    .Attr("steps: int = -1")
    .Attr("width: int = 0")
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>EmbeddingCopy")
    .Input("target: resource")
    .Input("source: resource")
    .Attr("columns: list(int) = []")
    .SetShapeFn(AllScalars);

// The attributes that give the column's initial rows.
REGISTER_OP("Ckpt>EmbeddingDescribe")
    .Input("embedding: resource")
    .Output("initializer: string")
    .Output("offset: float")
    .Output("scale: float")
    .Output("initial_seed: int64")
    .Attr("column: int = 0")
    .SetShapeFn(AllScalars);

// Counts negative ids from the end of a tensor, as keras.ops.take does.
REGISTER_OP("Ckpt>WrapIds")
    .Input("tensor: resource")
    .Input("ids: Tids")
    .Output("rows: int64")
    .Attr("Tids: {int32, int64}")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->input(1));
      return HandleIsScalar(c);
    });

// Passes `values` on. Its gradient, in Python, takes theirs to `anchor`, as
// that of the rows with these keys. `bags` and the attributes tell it how they
// were pooled, whose they are, and what read them.
REGISTER_OP("Ckpt>Track")
    .Input("values: T")
    .Input("anchor: Tanchor")
    .Input("keys: Tkeys")
    .Input("bags: Tbags")
    .Output("same: T")
    .Attr("Tbags: list(type) >= 0")
    .Attr("T: type")
    .Attr("Tanchor: type")
    .Attr(kKeyType)
    .Attr("table: int")
    .Attr("use: string = ''")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->input(0));
      return OkStatus();
    });

// As in gradient_list_kernels.cc. `table` is as for Ckpt>Track.
REGISTER_OP("Ckpt>ListGradients")
    .Input("keys: Tkeys")
    .Input("rows: T")
    .Output("list: variant")
    .Attr(kKeyType)
    .Attr("T: {half, bfloat16, float}")
    .Attr("table: int = 0")
    .SetShapeFn(tensorflow::shape_inference::ScalarShape);

REGISTER_OP("Ckpt>UnlistGradients")
    .Input("list: variant")
    .Output("keys: Tkeys")
    .Output("rows: T")
    .Attr(kKeyType)
    .Attr("T: {half, bfloat16, float}")
    .Attr("dim: int >= 1")
    .SetShapeFn([](InferenceContext* c) {
      int64_t dim;
      TF_RETURN_IF_ERROR(c->GetAttr("dim", &dim));
      c->set_output(0, c->Vector(c->UnknownDim()));
      c->set_output(1, c->Matrix(c->UnknownDim(), dim));
      return HandleIsScalar(c);
    });

REGISTER_OP("Ckpt>EmbeddingLookup")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Output("rows: float")
    .Attr(kKeyType)
    .Attr("dim: int >= 1")
    .Attr("column: int = 0")
    .SetShapeFn([](InferenceContext* c) {
      int64_t dim;
      ShapeHandle shape;
      TF_RETURN_IF_ERROR(c->GetAttr("dim", &dim));
      TF_RETURN_IF_ERROR(c->Concatenate(c->input(1), c->Vector(dim), &shape));
      c->set_output(0, shape);
      return HandleIsScalar(c);
    });

REGISTER_OP("Ckpt>EmbeddingTouchedKeys")
    .Input("embedding: resource")
    .Output("keys: Tkeys")
    .Attr(kKeyType)
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      return HandleIsScalar(c);
    });

// Ckpt>Pool for rows in a tensor. An id of -1 is left out.
REGISTER_OP("Ckpt>PoolVectors")
    .Input("vectors: float")
    .Input("ids: int64")
    .CKPT_BAG_INPUTS.Output("pooled: float")
    .Output("divisors: weight_dtype")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle matrix;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 2, &matrix));
      return SetPooledShapes(c, c->Vector(c->Dim(matrix, 1)));
    });

// `picks` and `shares` are as in Gradients, and each may be empty. Negative
// `iterations` stand for the table's own count of its steps.
REGISTER_OP("Ckpt>EmbeddingStep")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Input("gradients: float")
    .Input("picks: int64")
    .Input("shares: float")
    .Input("learning_rate: float")
    .Input("iterations: int64")
    .Attr(kKeyType)
    .CKPT_OPTIMIZER_ATTRS.Attr("weight_decay: float = 0")
    .Attr("lazy: bool = true")
    .Attr("slots: list(int) = []")
    .SetShapeFn(HandleIsScalar);

REGISTER_OP("Ckpt>EmbeddingAssign")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Input("rows: float")
    .Attr(kKeyType)
    .Attr("column: int = 0")
    .Attr("counts_as_step: bool = false")
    .Attr("within_step: bool = false")
    .SetShapeFn(HandleIsScalar);

REGISTER_OP("Ckpt>EmbeddingRemove")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Attr(kKeyType)
    .SetShapeFn(HandleIsScalar);

REGISTER_OP("Ckpt>EmbeddingAdmit")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Output("trains: bool")
    .Attr(kKeyType)
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->input(1));
      return HandleIsScalar(c);
    });

// As in MutableRows::Counts.
REGISTER_OP("Ckpt>EmbeddingCounts")
    .Input("embedding: resource")
    .Output("base: int64")
    .Output("added: int64")
    .Output("steps: int64")
    .Output("version: int64")
    .SetShapeFn(AllScalars);

// Writes a delta of the columns, as in MutableRows::Saved. `owner` and the
// outputs are as in cc/checkpoint/kept_bases.h.
REGISTER_OP("Ckpt>SaveColumns")
    .Input("embedding: resource")
    .Input("prefix: string")
    .Input("owner: string")
    .Input("settings: string")
    .Output("loss: string")
    .Output("kept: string")
    .Attr("scope: string = ''")
    .Attr("columns: list(int) = [0]")
    .Attr("rule: int = 0")
    .Attr("resumes: bool = false")
    .Attr("keep_base: {'always', 'if_gone', 'never'} = 'always'")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Scalar());
      c->set_output(1, c->Vector(c->UnknownDim()));
      return HandleIsScalar(c);
    });

REGISTER_OP("Ckpt>ClearKeptBases")
    .Input("path: string")
    .SetIsStateful()
    .SetShapeFn(AllScalars);

// The last two name tensors of its base. All are empty if it is no delta.
REGISTER_OP("Ckpt>DescribeDelta")
    .Input("path: string")
    .Output("settings: string")
    .Output("keys: string")
    .Output("values: string")
    .SetIsStateful()
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>OpenBase")
    .Input("delta: string")
    .Output("reader: resource")
    .SetShapeFn(AllScalars);

// Takes one shard of all the deltas whose names start with `scope` in these
// checkpoints. They must lie on the column's base, or on one of the bases that
// it is a copy of. With `adopts_base` they may bring another, which is looked
// for from `owner`. Without `needs_state`, another optimizer's is left out.
REGISTER_OP("Ckpt>RestoreColumns")
    .Input("embedding: resource")
    .Input("paths: string")
    .Input("owner: string")
    .Input("copy_of: string")
    .Attr("scope: string = ''")
    .Attr("shard: int >= 0 = 0")
    .Attr("shards: int >= 1 = 1")
    .Attr("columns: list(int) = [0]")
    .Attr("rule: int = -1")
    .Attr("adopts_base: bool = false")
    .Attr("resizes: bool = false")
    .Attr("needs_state: bool = true")
    .SetShapeFn(HandleIsScalar);

// The stored tensors that a tensor or a table serves now, unchanged. NotFound
// if there are none.
REGISTER_OP("Ckpt>StoredSource")
    .Input("resource: resource")
    .Output("reader: resource")
    .Output("keys: string")
    .Output("values: string")
    .Attr("is_table: bool")
    .SetShapeFn(AllScalars);

// A SavedModel of format 2 may hold the next three. They go by the optimizer of
// Ckpt>OpenEmbedding.
REGISTER_OP("Ckpt>EmbeddingApply")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Input("gradients: float")
    .Input("picks: int64")
    .Input("shares: float")
    .Input("learning_rate: float")
    .Attr(kKeyType)
    .SetShapeFn(HandleIsScalar);

REGISTER_OP("Ckpt>EmbeddingSave")
    .Input("embedding: resource")
    .Input("prefix: string")
    .Input("base: string")
    .Input("settings: string")
    .Attr("scope: string = ''")
    .SetShapeFn(HandleIsScalar);

REGISTER_OP("Ckpt>EmbeddingRestore")
    .Input("embedding: resource")
    .Input("paths: string")
    .Input("identities: string")
    .Attr("scope: string = ''")
    .Attr("shard: int >= 0 = 0")
    .Attr("shards: int >= 1 = 1")
    .SetShapeFn(HandleIsScalar);

}  // namespace ckpt

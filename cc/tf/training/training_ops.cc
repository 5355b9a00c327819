// Ops on a MutableRows, which cc/training/mutable_rows.h describes.
#include "cc/tf/serving/pool_op.h"
#include "tensorflow/core/framework/op.h"

namespace ckpt {
namespace {

Status HandleIsScalar(InferenceContext* c) { return ScalarInputs(c, {0}); }

constexpr char kKeyType[] = "Tkeys: {string, int32, int64}";

}  // namespace

// An empty resource, which Ckpt>OpenEmbedding must open before any other use.
REGISTER_OP("Ckpt>MutableEmbedding")
    .Output("embedding: resource")
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .SetIsStateful()
    .SetShapeFn(AllScalars);

// Without a reader there is no base, and without `keys` they are its row
// numbers. The attributes are those of TrainingOptions. An open embedding stays
// as it is.
REGISTER_OP("Ckpt>OpenEmbedding")
    .Input("embedding: resource")
    .Input("reader: bases * resource")
    .Input("keys: string")
    .Input("values: string")
    .Attr("bases: int >= 0")
    .Attr("key_dtype: {string, int32, int64}")
    .Attr("dim: int")
    .Attr(
        "rule: {'sgd', 'momentum', 'nesterov', 'adagrad', 'adam', 'amsgrad'} = "
        "'sgd'")
    .Attr("momentum: float = 0")
    .Attr("beta_1: float = 0")
    .Attr("beta_2: float = 0")
    .Attr("first_decay: float = 0")
    .Attr("second_decay: float = 0")
    .Attr("epsilon: float = 0")
    .Attr("initial_accumulator: float = 0")
    .Attr("initializer: {'constant', 'uniform', 'normal'} = 'constant'")
    .Attr("offset: float = 0")
    .Attr("scale: float = 0")
    .Attr("initial_seed: int = 0")
    .Attr("memory_limit: int = -1")
    .Attr("directory: string = ''")
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>EmbeddingLookup")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Output("rows: float")
    .Attr(kKeyType)
    .Attr("dim: int >= 1")
    .SetShapeFn([](InferenceContext* c) {
      int64_t dim;
      ShapeHandle shape;
      TF_RETURN_IF_ERROR(c->GetAttr("dim", &dim));
      TF_RETURN_IF_ERROR(c->Concatenate(c->input(1), c->Vector(dim), &shape));
      c->set_output(0, shape);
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

// `picks` and `shares` are as in Gradients, and each may be empty.
REGISTER_OP("Ckpt>EmbeddingApply")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Input("gradients: float")
    .Input("picks: int64")
    .Input("shares: float")
    .Input("learning_rate: float")
    .Attr(kKeyType)
    .SetShapeFn(HandleIsScalar);

REGISTER_OP("Ckpt>EmbeddingAssign")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Input("rows: float")
    .Attr(kKeyType)
    .SetShapeFn(HandleIsScalar);

REGISTER_OP("Ckpt>EmbeddingRemove")
    .Input("embedding: resource")
    .Input("keys: Tkeys")
    .Attr(kKeyType)
    .SetShapeFn(HandleIsScalar);

// As in MutableRows::Counts.
REGISTER_OP("Ckpt>EmbeddingCounts")
    .Input("embedding: resource")
    .Output("base: int64")
    .Output("added: int64")
    .Output("steps: int64")
    .Output("version: int64")
    .SetShapeFn(AllScalars);

// Writes a delta that opens by itself, as in cc/checkpoint/kept_bases.h.
// `identity` is that of the base, and `loss` is empty unless that is lost.
REGISTER_OP("Ckpt>SaveDelta")
    .Input("embedding: resource")
    .Input("prefix: string")
    .Input("identity: string")
    .Input("settings: string")
    .Output("loss: string")
    .Attr("copy_base: bool = true")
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

// Writes the changed rows alone, to be restored into an embedding that has the
// base. `base` has the five strings of a DeltaBase.
REGISTER_OP("Ckpt>EmbeddingSave")
    .Input("embedding: resource")
    .Input("prefix: string")
    .Input("base: string")
    .Input("settings: string")
    .Attr("scope: string = ''")
    .SetShapeFn(HandleIsScalar);

// Takes one shard of all the deltas whose names start with `scope` in these
// checkpoints. The base of each must have one of the `identities`.
REGISTER_OP("Ckpt>EmbeddingRestore")
    .Input("embedding: resource")
    .Input("paths: string")
    .Input("identities: string")
    .Attr("scope: string = ''")
    .Attr("shard: int >= 0 = 0")
    .Attr("shards: int >= 1 = 1")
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

}  // namespace ckpt

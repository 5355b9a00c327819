#ifndef CC_EMBEDDING_SIMD_VECTOR_KERNELS_H_
#define CC_EMBEDDING_SIMD_VECTOR_KERNELS_H_

#include <cstdint>
#include <vector>

#include "cc/base/scattered_rows.h"

namespace ckpt {

// How the values of a row are stored. The last two are as in
// cc/read/quantized.h.
enum class RowCoding { kFloat32, kFloat16, kBfloat16, kInt8, kInt4 };

// A row whose score for a query reaches that query's floor.
struct Hit {
  int32_t row;
  int32_t query;
  double score;
};

// Rows of T that follow each other, and queries. A score is their dot product,
// or minus their squared distance. It does not depend on where its row lies.
template <typename T>
struct Scoring {
  bool distance;
  int64_t width;
  const char* rows;
  int32_t row_count;
  const T* queries;
  int32_t query_count;
  const T* floors;
  // If set, a number for each row that is added to its scores.
  const T* bias = nullptr;
};

// Keras's formulas. Deltas store these numbers.
enum class UpdateRule {
  kSgd,
  kMomentum,
  kNesterov,
  kAdagrad,
  kAdam,
  kAmsgrad,
  kRmsprop,
  // Its state is one number.
  kRowwiseAdagrad
};

struct UpdateStep {
  UpdateRule rule;
  // For Adam, with this step's correction of its bias.
  float learning_rate;
  float momentum;
  // One minus Adam's betas. The second is also one minus RMSprop's rho.
  float first_decay;
  float second_decay;
  float epsilon;
  // The share of its values that a row first loses to weight decay.
  float loss;
};

// A row's values, and the vectors of its state in the order in which Keras
// makes them. RMSprop's second and third are null where it has none.
struct RowVectors {
  float* values;
  float* state[3];
};

// What steps without a gradient do to a row:
// values * shrink - total * drive / (root * sqrt(squares) + epsilon).
struct IdleMove {
  float shrink, total, root, epsilon;
};

// Rows to be added up.
struct Addends {
  RowCoding coding;
  int64_t width;
  // A null one is left out.
  ScatteredRows rows;
  // Null for ones.
  const float* weights;
  int64_t count;
  // Whether rows.PrefetchAhead is allowed.
  bool prefetches = false;
};

// The inner loops for one instruction set. No pointer needs any alignment.
struct VectorKernels {
  const char* name;

  // Adds weights[i] times rows[i] to `sums`, for each i in turn.
  void (*add_rows)(const Addends&, float* sums);

  // Decodes rows that lie `stride` bytes apart. With `normalize`, each is then
  // scaled to length 1, unless it is zero.
  void (*decode_rows)(RowCoding, int64_t width, const char* rows,
                      int64_t stride, int count, bool normalize, float* out);

  // Both return how many hits they wrote. The first takes queries as rows. The
  // second takes up to `panel` of them as the columns of a [width, panel]
  // matrix, and as many floors, of which the spare ones are NaN.
  int (*score_few)(const Scoring<float>&, Hit* hits);
  int (*score_panel)(const Scoring<float>&, Hit* hits);
  int panel;

  void (*update_row)(const UpdateStep&, int64_t width, const float* gradient,
                     const RowVectors&);
  // Without `squares`, the divisor is 1. Without `drive`, the row only shrinks.
  void (*move_row)(const IdleMove&, int64_t width, const float* drive,
                   const float* squares, float* values);
};

// Those that this CPU runs, the fastest first.
const std::vector<VectorKernels>& SupportedKernels();

// Scales to length 1 without overflow or underflow. Inf gives NaN.
void NormalizeCarefully(float* values, int64_t width);
void NormalizeCarefully(double* values, int64_t width);

}  // namespace ckpt

#endif  // CC_EMBEDDING_SIMD_VECTOR_KERNELS_H_

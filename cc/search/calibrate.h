#ifndef CC_SEARCH_CALIBRATE_H_
#define CC_SEARCH_CALIBRATE_H_

#include "cc/search/search_index.h"
#include "cc/search/trial_queries.h"

namespace ckpt {

// Measures an index of these float32 rows against exact searches. It takes
// that share of the usual effort.
StatusOr<Calibration> Calibrate(const SearchIndex& index, const RowSource& rows,
                                const TrialQueries& queries, double share,
                                const Workers& workers);

}  // namespace ckpt

#endif  // CC_SEARCH_CALIBRATE_H_

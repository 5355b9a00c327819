#ifndef CC_SEARCH_TOP_K_H_
#define CC_SEARCH_TOP_K_H_

#include "cc/embedding/coded_rows.h"
#include "cc/search/search.h"

namespace ckpt {

// Finds the k best rows for each query, by the cheapest way that gives what is
// asked. Ties go to the lower row, and rows whose score is NaN come after all
// others, so the result is the same with any number of threads. A missing
// result is row -1, with the worst score. A cosine with a zero vector is 0, and
// kL2 gives squared distances, the least first. T is float or double.
template <typename T>
Status TopK(const RowSource& rows, const Search& search, const T* queries,
            T* scores, int64_t* best, const Workers& workers,
            const VectorKernels& kernels = SupportedKernels()[0]);

}  // namespace ckpt

#endif  // CC_SEARCH_TOP_K_H_

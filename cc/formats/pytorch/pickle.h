// Reads a pickle as a description. Nothing is imported or called, so a call
// stays a record of what Python would have called.
#ifndef CC_FORMATS_PYTORCH_PICKLE_H_
#define CC_FORMATS_PYTORCH_PICKLE_H_

#include <deque>
#include <string_view>
#include <vector>

#include "cc/base/status.h"

namespace ckpt {

// Values may be shared, and may form cycles.
struct Pickled {
  enum Kind {
    kOther,
    kInteger,
    kText,
    // A tuple too.
    kList,
    kDict,
    // A class or function.
    kGlobal,
    kCall,
    // Stands for data outside the pickle, which `arguments` describe.
    kPersistent
  };

  // The item of a list, or a value of the kind kOther.
  const Pickled& operator[](size_t i) const;
  bool IsGlobal(std::string_view in, std::string_view name) const {
    return kind == kGlobal && module == in && text == name;
  }

  static const Pickled kNothing;

  Kind kind = kOther;
  int64_t number = 0;
  std::string_view text, module;
  // For a dict, and for a call whose result is one: keys and values in turn.
  std::vector<const Pickled*> items;
  const Pickled *callee = &kNothing, *arguments = &kNothing, *state = &kNothing;
};

// Returns the outermost value. It lives as long as `bytes` and `values` do.
StatusOr<const Pickled*> ReadPickle(std::string_view bytes,
                                    std::deque<Pickled>& values);

}  // namespace ckpt

#endif  // CC_FORMATS_PYTORCH_PICKLE_H_

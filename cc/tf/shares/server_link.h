#ifndef CC_TF_SHARES_SERVER_LINK_H_
#define CC_TF_SHARES_SERVER_LINK_H_

#include "cc/checkpoint/checkpoint.h"
#include "cc/tf/common/kernel.h"

namespace ckpt {

// Spreads a checkpoint's matrices over the tf.distribute.Servers in the op's
// attribute `servers`, each as HOST:PORT. Null if there are none. No server is
// asked for anything until a matrix is used.
StatusOr<Checkpoint::Spread> SpreadOverServers(OpKernelContext* ctx);

}  // namespace ckpt

#endif  // CC_TF_SHARES_SERVER_LINK_H_

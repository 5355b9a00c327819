#ifndef CC_TF_SHARES_SERVER_WATCH_H_
#define CC_TF_SHARES_SERVER_WATCH_H_

#include <functional>
#include <mutex>
#include <string>

#include "cc/base/status.h"

namespace ckpt {

// A session waits for a server that is down until its deadline, which for a
// search is hours away. This notices at once, through an idle connection of its
// own, so it adds no round trip. Thread-safe.
class ServerWatch {
 public:
  // As HOST:PORT.
  explicit ServerWatch(std::string address) : address_(std::move(address)) {}
  ~ServerWatch() { Disconnect(); }

  // Unavailable if the server is down, or goes down before `call` returns. The
  // call is then left running, so it must own all that it uses.
  Status While(std::function<Status()> call);

 private:
  Status CheckUp();
  Status Connect();
  void Disconnect();

  const std::string address_;
  std::mutex mutex_;
  int socket_ = -1;
};

}  // namespace ckpt

#endif  // CC_TF_SHARES_SERVER_WATCH_H_

#include "cc/tf/shares/server_watch.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "absl/strings/strip.h"

namespace ckpt {
namespace {

// A machine that falls silent closes no connection, so it has this long.
constexpr int kSilentSeconds = 5;

void LimitSilence(int socket) {
  const int one = 1, milliseconds = kSilentSeconds * 1000;
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &one, sizeof(int));
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &one, sizeof(int));
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &one, sizeof(int));
  setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof(int));
}

}  // namespace

Status ServerWatch::While(std::function<Status()> call) {
  TF_RETURN_IF_ERROR(CheckUp());
  std::packaged_task<Status()> task(std::move(call));
  std::future<Status> result = task.get_future();
  std::thread(std::move(task)).detach();
  while (result.wait_for(std::chrono::milliseconds(100)) !=
         std::future_status::ready)
    TF_RETURN_IF_ERROR(CheckUp());
  return result.get();
}

Status ServerWatch::CheckUp() {
  const std::lock_guard lock(mutex_);
  if (socket_ >= 0) {
    char greeting[256];
    ssize_t size;
    do {
      size = recv(socket_, greeting, sizeof(greeting), MSG_DONTWAIT);
    } while (size > 0);
    if (size < 0 && errno == EAGAIN) return OkStatus();
  }
  // A healthy server closes an idle connection too.
  Disconnect();
  return Connect();
}

Status ServerWatch::Connect() {
  const size_t colon = address_.rfind(':');
  const std::string host(absl::StripSuffix(
      absl::StripPrefix(std::string_view(address_).substr(0, colon), "["),
      "]"));
  addrinfo wanted{}, *found;
  wanted.ai_socktype = SOCK_STREAM;
  if (const int error =
          getaddrinfo(host.c_str(), &address_[colon + 1], &wanted, &found))
    return absl::UnavailableError(gai_strerror(error));
  int error = 0;
  for (const addrinfo* at = found; at && socket_ < 0; at = at->ai_next) {
    socket_ = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    LimitSilence(socket_);
    if (TEMP_FAILURE_RETRY(connect(socket_, at->ai_addr, at->ai_addrlen)) == 0)
      break;
    error = errno;
    Disconnect();
  }
  freeaddrinfo(found);
  return socket_ >= 0 ? OkStatus()
                      : absl::UnavailableError(
                            absl::StrCat("it is down: ", strerror(error)));
}

void ServerWatch::Disconnect() {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
}

}  // namespace ckpt

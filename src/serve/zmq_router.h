#pragma once

// ZeroMQ's side of the server: who may connect, who has left, and where a reply goes.

#include <memory>
#include <mutex>
#include <set>

#include "serve/access.h"
#include "serve/model_worker.h"

namespace junco::serve {

/// A part of a message. Copies share its bytes.
struct MessagePart {
  std::span<const std::byte> bytes;
  std::shared_ptr<void> owner;
};

struct ZmqRequest {
  std::vector<std::string> envelope;  ///< What a reply starts with. The first part identifies the connection.
  std::vector<MessagePart> parts;
  int descriptor = -1;  ///< The connection's.
  std::string peer;     ///< For the log.
};

class ZmqRouter {
 public:
  struct Handlers {
    std::function<void(ZmqRequest)> on_request;
    std::function<void(int descriptor)> on_disconnect;
  };

  /// `listener` is bound to `address` already.
  ZmqRouter(Socket listener, const std::string& address, size_t max_part, const ClientList& clients, Status& status);

  /// Waits for something to happen, and deals with it. Only one thread may call it.
  void poll(std::chrono::milliseconds timeout, const Handlers& handlers);

  /// Any thread may call it. A reply to a client that has left, or that reads none, is dropped.
  void reply(const std::vector<std::string>& envelope, const std::vector<std::string>& parts);

  /// Hands the replies so far to ZeroMQ.
  void flush();

  /// Ends all connections, which frees what they have sent of unfinished messages.
  void hang_up_on_all();

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle open(int type) const;
  void answer_admission();
  void follow_connections(const Handlers& handlers);
  void take_request(const Handlers& handlers);

  const ClientList& clients_;
  Status& status_;
  bool is_tcp_;
  std::set<int> connected_;  // Their descriptors.
  Handle context_;
  Handle admission_;
  Handle events_;
  Handle router_;
  Handle replies_in_;
  std::mutex replies_mutex_;
  Handle replies_out_;
};

}  // namespace junco::serve

#include "serve/zmq_router.h"

#include <zmq.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"

namespace junco::serve {
namespace {

constexpr size_t max_zmq_connections = 256;
constexpr size_t max_kept_parts = 8;  // More than any valid message has.
constexpr size_t longest_routing_id = 255;

void check_zmq(bool succeeded) {
  if (!succeeded) fail(ErrorCategory::io, "ZeroMQ failed: {}", zmq_strerror(zmq_errno()));
}

template <typename T>
void set_option(void* socket, int option, const T& value) {
  check_zmq(zmq_setsockopt(socket, option, &value, sizeof value) == 0);
}

zmq_msg_t* message_of(const MessagePart& part) { return static_cast<zmq_msg_t*>(part.owner.get()); }

std::string string_of(const MessagePart& part) {
  return {reinterpret_cast<const char*>(part.bytes.data()), part.bytes.size()};
}

/// The first parts of the next message; none if no message is waiting.
std::vector<MessagePart> receive(void* socket) {
  std::vector<MessagePart> parts;
  for (bool has_more = true; has_more;) {
    const std::shared_ptr<zmq_msg_t> message(new zmq_msg_t, [](zmq_msg_t* owned) {
      zmq_msg_close(owned);
      delete owned;
    });
    zmq_msg_init(message.get());
    if (zmq_msg_recv(message.get(), socket, ZMQ_DONTWAIT) < 0) {
      if (zmq_errno() == EINTR) continue;
      return {};
    }
    has_more = zmq_msg_more(message.get()) != 0;
    const std::span bytes(static_cast<const std::byte*>(zmq_msg_data(message.get())), zmq_msg_size(message.get()));
    if (parts.size() < max_kept_parts) parts.push_back({bytes, message});
  }
  return parts;
}

void send_parts(void* socket, const std::vector<std::string>& parts, bool has_more = false) {
  for (const std::string& part : parts) {
    const int flags = ZMQ_DONTWAIT | (has_more || &part != &parts.back() ? ZMQ_SNDMORE : 0);
    while (zmq_send(socket, part.data(), part.size(), flags) < 0 && zmq_errno() == EINTR) continue;
  }
}

}  // namespace

ZmqRouter::Handle ZmqRouter::open(int type) const {
  Handle socket(zmq_socket(context_.get(), type), [](void* owned) { zmq_close(owned); });
  check_zmq(socket != nullptr);
  set_option(socket.get(), ZMQ_LINGER, 0);
  // Inner sockets must never drop a message or block. The queues that feed them are bounded.
  set_option(socket.get(), ZMQ_SNDHWM, 0);
  set_option(socket.get(), ZMQ_RCVHWM, 0);
  return socket;
}

ZmqRouter::ZmqRouter(Socket listener, const std::string& address, size_t max_part, const ClientList& clients,
                     Status& status)
    : clients_(clients),
      status_(status),
      is_tcp_(address.starts_with("tcp:")),
      context_(zmq_ctx_new(),
               [](void* owned) {
                 while (zmq_ctx_term(owned) != 0 && zmq_errno() == EINTR) continue;
               }),
      admission_(open(ZMQ_REP)),
      events_(open(ZMQ_PAIR)),
      router_(open(ZMQ_ROUTER)),
      replies_in_(open(ZMQ_PULL)),
      replies_out_(open(ZMQ_PUSH)) {
  void* router = router_.get();
  // With a domain, ZeroMQ asks this handler about each client (its RFC 27). It then also refuses its oldest protocol,
  // which has no greeting, and so could be spoken in the body of a web page's request.
  check_zmq(zmq_bind(admission_.get(), "inproc://zeromq.zap.01") == 0);
  set_option(router, ZMQ_ZAP_DOMAIN, std::array{'j', 'u', 'n', 'c', 'o'});
  check_zmq(zmq_socket_monitor(router, "inproc://events", ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) == 0);
  check_zmq(zmq_connect(events_.get(), "inproc://events") == 0);
  check_zmq(zmq_bind(replies_in_.get(), "inproc://replies") == 0);
  check_zmq(zmq_connect(replies_out_.get(), "inproc://replies") == 0);

  set_option(router, ZMQ_MAXMSGSIZE, static_cast<int64_t>(max_part));
  set_option(router, ZMQ_RCVHWM, 2);
  set_option(router, ZMQ_SNDHWM, 1000);
  set_option(router, ZMQ_HANDSHAKE_IVL, 5000);
  set_option(router, ZMQ_LINGER, 200);
  // Finds out in about two minutes that a client's machine has vanished.
  set_option(router, ZMQ_TCP_KEEPALIVE, 1);
  set_option(router, ZMQ_TCP_KEEPALIVE_IDLE, 30);
  set_option(router, ZMQ_TCP_KEEPALIVE_INTVL, 10);
  // ZeroMQ's own bind would delete whatever file has the path of an ipc:// address.
  set_option(router, ZMQ_USE_FD, listener.descriptor());
  check_zmq(zmq_bind(router, address.c_str()) == 0);
  listener.release();
}

void ZmqRouter::poll(std::chrono::milliseconds timeout, const Handlers& handlers) {
  std::array<zmq_pollitem_t, 4> items{};
  for (size_t at = 0; const Handle* socket : {&replies_in_, &events_, &admission_, &router_})
    items[at++] = {socket->get(), 0, ZMQ_POLLIN, 0};
  if (zmq_poll(items.data(), items.size(), timeout.count()) <= 0) return;
  if (items[0].revents != 0) flush();
  if (items[1].revents != 0) follow_connections(handlers);
  if (items[2].revents != 0) answer_admission();
  if (items[3].revents != 0) take_request(handlers);
}

void ZmqRouter::answer_admission() {
  // Its parts are a version, an id, the domain, the client's address, and more.
  const std::vector<MessagePart> question = receive(admission_.get());
  if (question.size() < 4) return;
  const std::string peer = string_of(question[3]);
  const std::optional<IpAddress> address = IpAddress::parse(peer.substr(0, peer.find('%')));
  // An ipc:// client has no IP address, and the socket's file has admitted it.
  const bool is_listed = !is_tcp_ || (address && clients_.admits(*address));
  const bool has_room = connected_.size() <= max_zmq_connections;
  if (!is_listed) {
    status_.report(Protocol::zmq, Outcome::denied, peer, "it is not among --clients");
  } else if (!has_room) {
    status_.report(Protocol::zmq, Outcome::busy, peer, text("there are {} connections already", max_zmq_connections));
  }
  // A client that gets 300, a temporary failure, tries again.
  const char* code = !is_listed ? "400" : has_room ? "200" : "300";
  send_parts(admission_.get(), {"1.0", string_of(question[1]), code, "", "", ""});
}

void ZmqRouter::follow_connections(const Handlers& handlers) {
  for (std::vector<MessagePart> parts; !(parts = receive(events_.get())).empty();) {
    uint16_t event = 0;
    int32_t descriptor = 0;
    std::memcpy(&event, parts[0].bytes.data(), sizeof event);
    std::memcpy(&descriptor, &parts[0].bytes[sizeof event], sizeof descriptor);
    if (event == ZMQ_EVENT_ACCEPTED) {
      connected_.insert(descriptor);
    } else {
      connected_.erase(descriptor);
      handlers.on_disconnect(descriptor);
    }
  }
  status_.connections[static_cast<size_t>(Protocol::zmq)] = static_cast<int>(connected_.size());
}

void ZmqRouter::take_request(const Handlers& handlers) {
  const std::vector<MessagePart> parts = receive(router_.get());
  if (parts.size() < 2) return;
  // The end of an earlier connection with the same descriptor must not be taken for this one's.
  follow_connections(handlers);
  ZmqRequest request;
  request.descriptor = zmq_msg_get(message_of(parts.back()), ZMQ_SRCFD);
  if (!connected_.contains(request.descriptor)) return status_.count(Protocol::zmq, Outcome::abandoned);
  const char* peer = is_tcp_ ? zmq_msg_gets(message_of(parts.back()), "Peer-Address") : nullptr;
  request.peer = peer != nullptr ? peer : "on this machine";
  // A REQ socket ends its envelope with an empty part, and may put a request's id before that. A DEALER need not.
  const auto is_empty = [&](size_t at) { return at + 1 < parts.size() && parts[at].bytes.empty(); };
  const ptrdiff_t first = is_empty(1) ? 2 : is_empty(2) && parts[1].bytes.size() <= longest_routing_id ? 3 : 1;
  std::transform(parts.begin(), parts.begin() + first, std::back_inserter(request.envelope), string_of);
  request.parts.assign(parts.begin() + first, parts.end());
  handlers.on_request(std::move(request));
}

void ZmqRouter::reply(const std::vector<std::string>& envelope, const std::vector<std::string>& parts) {
  const std::lock_guard lock(replies_mutex_);
  send_parts(replies_out_.get(), envelope, true);
  send_parts(replies_out_.get(), parts);
}

void ZmqRouter::flush() {
  for (std::vector<MessagePart> parts; !(parts = receive(replies_in_.get())).empty();) {
    std::vector<std::string> copies;
    std::ranges::transform(parts, std::back_inserter(copies), string_of);
    send_parts(router_.get(), copies);
  }
}

void ZmqRouter::hang_up_on_all() { std::ranges::for_each(connected_, hang_up); }

}  // namespace junco::serve

#include "serve/http_server.h"

#include <algorithm>

#include "base/fail.h"

namespace junco::serve {
namespace {

constexpr size_t max_http_connections = 64;
constexpr std::chrono::milliseconds accept_time(100);

}  // namespace

HttpServer::HttpServer(const Service& service, const ClientList& clients, Socket listener)
    : status_(service.status),
      clients_(clients),
      listener_(std::move(listener)),
      shared_{{service, listener_.local().address.is_loopback()}, service.options.max_request},
      thread_([this](const std::stop_token& stop) { listen(stop); }) {}

void HttpServer::listen(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Socket socket = listener_.accept(Clock::now() + accept_time);
    served_.remove_if([](const Served& served) { return served.connection.has_ended.load(); });
    if (socket) admit(std::move(socket));
    status_.connections[static_cast<size_t>(Protocol::http)] = static_cast<int>(served_.size());
  }
  // Requests that have been read still get their replies.
  for (const Served& served : served_) served.connection.socket.stop_reading();
}

void HttpServer::admit(Socket socket) {
  const IpAddress address = socket.peer().address;
  const std::string peer = address.to_string();
  if (!clients_.admits(address))
    return status_.report(Protocol::http, Outcome::denied, peer, "it is not among --clients");
  if (served_.size() >= max_http_connections && !make_room())
    return status_.report(Protocol::http, Outcome::busy, peer,
                          text("{} requests are under way already", served_.size()));
  Served& served = served_.emplace_back(std::move(socket));
  try {
    served.thread = std::jthread([this, peer, &connection = served.connection] {
      try {
        converse(connection, shared_);
      } catch (const std::exception& error) {
        status_.report(Protocol::http, Outcome::failed, peer, error.what());
      }
      connection.socket.stop_writing();
      connection.has_ended = true;
    });
  } catch (const std::system_error& error) {
    served_.pop_back();
    status_.report(Protocol::http, Outcome::busy, peer, text("cannot start a thread: {}", error.what()));
  }
}

// Drops the client that has kept the server waiting longest, so that idle and slow ones cannot lock the others out.
bool HttpServer::make_room() {
  const auto since = [](const Served& served) { return served.connection.waiting_since.load(); };
  const auto slowest = std::ranges::min_element(served_, {}, since);
  if (since(*slowest) == HttpConnection::working) return false;
  hang_up(slowest->connection.socket.descriptor());
  served_.erase(slowest);
  return true;
}

}  // namespace junco::serve

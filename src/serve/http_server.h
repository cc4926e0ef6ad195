#pragma once

#include <list>

#include "serve/access.h"
#include "serve/http_connection.h"

namespace junco::serve {

/// Accepts connections on a thread of its own, and gives each a thread.
class HttpServer {
 public:
  HttpServer(const Service& service, const ClientList& clients, Socket listener);

 private:
  struct Served {
    explicit Served(Socket socket) : connection(std::move(socket)) {}

    HttpConnection connection;
    std::jthread thread;
  };

  void listen(const std::stop_token& stop);
  void admit(Socket socket);
  bool make_room();

  Status& status_;
  const ClientList& clients_;
  Socket listener_;
  HttpShared shared_;
  std::list<Served> served_;
  std::jthread thread_;
};

}  // namespace junco::serve

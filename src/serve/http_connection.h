#pragma once

#include "serve/deepstack.h"

namespace junco::serve {

/// A client's connection, as its own thread and the listener's see it.
struct HttpConnection {
  static constexpr Clock::time_point working = Clock::time_point::max();

  explicit HttpConnection(Socket accepted) : socket(std::move(accepted)) {}

  Socket socket;
  std::atomic<Clock::time_point> waiting_since = Clock::now();  ///< For the client's next request, or its rest.
  std::atomic<bool> has_ended = false;
};

/// What all connections share.
struct HttpShared {
  DeepStackApi api;
  size_t max_body = 0;
  std::atomic<size_t> held_bytes = 0;  ///< Of all bodies.
};

/// Answers requests until the client leaves, is too slow, or sends one that cannot be read to its end.
void converse(HttpConnection& connection, HttpShared& shared);

}  // namespace junco::serve

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "serve/sockets.h"

namespace junco::serve {

/// The addresses that may connect.
class ClientList {
 public:
  /// Takes addresses and networks, as in 192.168.1.0/24. An empty list admits everyone.
  explicit ClientList(const std::vector<std::string>& entries);

  bool admits(const IpAddress& address) const;

 private:
  struct Network {
    IpAddress address;
    unsigned bits = 0;
  };

  std::vector<Network> networks_;
};

/// Takes the same time wherever the two differ.
bool is_same_key(std::string_view given, std::string_view key);

/// Whether a Host header has an address, or a name that nobody can register. A web page can point any other name at
/// this machine, and then read its answers (DNS rebinding).
bool is_local_host(std::string_view host_and_port);

}  // namespace junco::serve

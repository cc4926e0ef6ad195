#include "serve/access.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"

namespace junco::serve {

ClientList::ClientList(const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    const size_t slash = entry.find('/');
    const std::optional<IpAddress> address = IpAddress::parse(entry.substr(0, slash));
    const unsigned width = entry.find(':') == std::string::npos ? 32 : 128;
    unsigned bits = width;
    bool is_valid = address.has_value();
    if (slash != std::string::npos) {
      const auto [end, error] = std::from_chars(&entry[slash + 1], entry.data() + entry.size(), bits);
      is_valid = is_valid && error == std::errc() && *end == '\0' && bits <= width;
    }
    require_argument(is_valid, "--clients takes addresses and networks, as in 192.168.1.20 or 172.17.0.0/16, not '{}'",
                     entry);
    networks_.push_back({*address, 128 - width + bits});
  }
}

bool ClientList::admits(const IpAddress& address) const {
  const auto holds_it = [&](const Network& network) {
    for (unsigned bit = 0; bit < network.bits; ++bit) {
      if (((address.bytes[bit / 8] ^ network.address.bytes[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
    }
    return true;
  };
  return networks_.empty() || std::ranges::any_of(networks_, holds_it);
}

bool is_same_key(std::string_view given, std::string_view key) {
  size_t difference = given.size() ^ key.size();
  for (size_t at = 0; at < given.size() && !key.empty(); ++at)
    difference |= static_cast<unsigned char>(given[at] ^ key[at % key.size()]);
  return difference == 0;
}

bool is_local_host(std::string_view host_and_port) {
  if (host_and_port.starts_with('[')) return true;
  const std::string host(host_and_port.substr(0, host_and_port.find(':')));
  // Containers know their host as host.docker.internal or host.containers.internal.
  return host.find('.') == std::string::npos || host.ends_with(".localhost") || host.ends_with(".internal") ||
         IpAddress::parse(host);
}

}  // namespace junco::serve

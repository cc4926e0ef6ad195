#include "serve/sockets.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <memory>
#include <system_error>
#include <thread>

#include "base/fail.h"

namespace junco::serve {
namespace {

constexpr std::array<uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
  sockaddr_un file;
};

Endpoint endpoint_of(const SocketAddress& address) {
  Endpoint endpoint;
  if (address.any.sa_family == AF_INET) {
    std::ranges::copy(v4_prefix, endpoint.address.bytes.begin());
    std::memcpy(&endpoint.address.bytes[v4_prefix.size()], &address.v4.sin_addr, sizeof address.v4.sin_addr);
    endpoint.port = ntohs(address.v4.sin_port);
  } else if (address.any.sa_family == AF_INET6) {
    std::memcpy(endpoint.address.bytes.data(), &address.v6.sin6_addr, sizeof address.v6.sin6_addr);
    endpoint.port = ntohs(address.v6.sin6_port);
  }
  return endpoint;
}

Endpoint endpoint_by(decltype(&getsockname) ask, int descriptor) {
  SocketAddress address{};
  socklen_t size = sizeof address;
  return ask(descriptor, &address.any, &size) == 0 ? endpoint_of(address) : Endpoint();
}

void turn_on(const Socket& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.descriptor(), level, option, &on, sizeof on);
}

[[noreturn]] void fail_to_listen(const std::string& place, int error) {
  fail(ErrorCategory::io, "cannot listen on {}: {}", place, std::generic_category().message(error));
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(const std::string& numbers) {
  IpAddress address;
  const std::string mapped = numbers.find(':') == std::string::npos ? "::ffff:" + numbers : numbers;
  if (numbers.find_first_of(".:") == std::string::npos) return std::nullopt;
  return inet_pton(AF_INET6, mapped.c_str(), address.bytes.data()) == 1 ? std::optional(address) : std::nullopt;
}

bool IpAddress::is_v4() const { return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin()); }

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[v4_prefix.size()] == 127 : std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

std::string IpAddress::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> numbers{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? v4_prefix.size() : 0], numbers.data(), numbers.size());
  return numbers.data();
}

Endpoint Endpoint::resolve(const std::string& host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  std::string host = colon == std::string::npos ? "" : host_and_port.substr(0, colon);
  const std::string digits = host_and_port.substr(colon == std::string::npos ? 0 : colon + 1);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), port);
  require_argument(error == std::errc() && *end == '\0', "expected HOST:PORT, as in 127.0.0.1:5000, not {}",
                   host_and_port);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) host = "127.0.0.1";
  if (host == "*") host = "0.0.0.0";

  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int status = getaddrinfo(host.c_str(), nullptr, &hints, &first);
  require_argument(status == 0, "cannot find the address of {}: {}", host, gai_strerror(status));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  // ZeroMQ's clients try only IPv4 by default, also for a name such as localhost.
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;
  SocketAddress address{};
  std::memcpy(&address, chosen->ai_addr, std::min<size_t>(chosen->ai_addrlen, sizeof address));
  return {endpoint_of(address).address, port};
}

std::string Endpoint::to_string() const {
  return address.is_v4() ? text("{}:{}", address.to_string(), port) : text("[{}]:{}", address.to_string(), port);
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::listen_on(const Endpoint& endpoint) {
  SocketAddress address{};
  const bool is_v4 = endpoint.address.is_v4();
  if (is_v4) {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&address.v4.sin_addr, &endpoint.address.bytes[v4_prefix.size()], sizeof address.v4.sin_addr);
  } else {
    address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    std::memcpy(&address.v6.sin6_addr, endpoint.address.bytes.data(), sizeof address.v6.sin6_addr);
  }
  Socket listener(socket(address.any.sa_family, SOCK_STREAM | socket_flags, 0));
  if (listener) turn_on(listener, SOL_SOCKET, SO_REUSEADDR);
  if (!listener || bind(listener.descriptor_, &address.any, is_v4 ? sizeof address.v4 : sizeof address.v6) != 0 ||
      listen(listener.descriptor_, SOMAXCONN) != 0) {
    const int error = errno;
    fail_to_listen(endpoint.to_string(), error);
  }
  return listener;
}

Socket Socket::listen_at(const std::string& path) {
  SocketAddress address{.file = {.sun_family = AF_UNIX}};
  if (path.size() >= sizeof address.file.sun_path) fail_to_listen(path, ENAMETOOLONG);
  std::ranges::copy(path, address.file.sun_path);
  if (struct stat status{}; lstat(path.c_str(), &status) == 0) {
    require_argument(S_ISSOCK(status.st_mode), "cannot listen on {}: a file that is no socket is in the way", path);
    const Socket probe(socket(AF_UNIX, SOCK_STREAM | socket_flags, 0));
    if (connect(probe.descriptor_, &address.any, sizeof address.file) == 0 || errno != ECONNREFUSED)
      fail_to_listen(path, EADDRINUSE);
    unlink(path.c_str());
  }
  Socket listener(socket(AF_UNIX, SOCK_STREAM | socket_flags, 0));
  // Nobody can connect before `listen`, so the mode that the umask gave the file is never in force.
  if (!listener || bind(listener.descriptor_, &address.any, sizeof address.file) != 0 ||
      chmod(path.c_str(), S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP) != 0 || listen(listener.descriptor_, SOMAXCONN) != 0)
    fail_to_listen(path, errno);
  return listener;
}

Endpoint Socket::local() const { return endpoint_by(getsockname, descriptor_); }

Endpoint Socket::peer() const { return endpoint_by(getpeername, descriptor_); }

bool Socket::wait_for(short event, Clock::time_point deadline) const {
  for (Clock::time_point now; (now = Clock::now()) < deadline;) {
    pollfd wanted{descriptor_, event, 0};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    if (poll(&wanted, 1, static_cast<int>(left.count())) > 0) return true;
  }
  return false;
}

Socket Socket::accept(Clock::time_point deadline) const {
  if (!wait_for(POLLIN, deadline)) return Socket();
  Socket client(accept4(descriptor_, nullptr, nullptr, socket_flags));
  if (client) {
    turn_on(client, IPPROTO_TCP, TCP_NODELAY);
  } else if (errno == EMFILE || errno == ENFILE) {
    // The client is still waiting, so trying again at once would spin.
    std::this_thread::sleep_until(deadline);
  }
  return client;
}

ptrdiff_t Socket::read(std::span<char> bytes, Clock::time_point deadline) const {
  while (wait_for(POLLIN, deadline)) {
    const ssize_t count = recv(descriptor_, bytes.data(), bytes.size(), 0);
    if (count >= 0 || errno != EAGAIN) return count;
  }
  return -1;
}

bool Socket::write_all(std::span<const char> bytes, Clock::time_point deadline) const {
  while (!bytes.empty()) {
    const ssize_t count = send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && (errno != EAGAIN || !wait_for(POLLOUT, deadline))) return false;
    if (count > 0) bytes = bytes.subspan(count);
  }
  return true;
}

bool Socket::has_peer_left() const {
  char next = 0;
  const ssize_t count = recv(descriptor_, &next, 1, MSG_PEEK);
  return count == 0 || (count < 0 && errno != EAGAIN);
}

void Socket::stop_reading() const { shutdown(descriptor_, SHUT_RD); }

void Socket::stop_writing() const { shutdown(descriptor_, SHUT_WR); }

void hang_up(int descriptor) {
  // Without a reset, a peer that is blocked on sending would not notice.
  const linger reset_on_close{1, 0};
  setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &reset_on_close, sizeof reset_on_close);
  shutdown(descriptor, SHUT_RDWR);
}

size_t resident_bytes() {
  size_t mapped = 0;
  size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace junco::serve

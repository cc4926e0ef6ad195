#pragma once

// POSIX sockets. They are here and not in platform/, because the core is also built for systems that lack them.

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace junco::serve {

using Clock = std::chrono::steady_clock;

/// An IPv6 address, or an IPv4 address mapped to one.
struct IpAddress {
  /// Takes only numeric forms.
  static std::optional<IpAddress> parse(const std::string& numbers);

  bool is_v4() const;
  bool is_loopback() const;
  std::string to_string() const;

  std::array<uint8_t, 16> bytes{};
};

struct Endpoint {
  /// Takes HOST:PORT, with * for all of the machine's addresses. Without a host it is loopback.
  static Endpoint resolve(const std::string& host_and_port);

  std::string to_string() const;

  IpAddress address;
  uint16_t port = 0;
};

/// Owns a stream socket. No call blocks past its deadline.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  static Socket listen_on(const Endpoint& endpoint);

  /// Only the file's owner and group can connect. It replaces a dead server's socket, and no other file.
  static Socket listen_at(const std::string& path);

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

  Endpoint local() const;
  Endpoint peer() const;

  /// The result is false if nobody connected in time.
  Socket accept(Clock::time_point deadline) const;

  /// How many bytes were read: 0 at the end of the stream, and -1 on an error or at the deadline.
  ptrdiff_t read(std::span<char> bytes, Clock::time_point deadline) const;
  bool write_all(std::span<const char> bytes, Clock::time_point deadline) const;

  /// Whether the peer has closed the connection, or at least its own direction.
  bool has_peer_left() const;

  void stop_reading() const;
  void stop_writing() const;

 private:
  bool wait_for(short event, Clock::time_point deadline) const;

  int descriptor_;
};

/// Ends a connection whose descriptor stays with its owner.
void hang_up(int descriptor);

/// The physical memory that this process uses; 0 if the system does not tell.
size_t resident_bytes();

}  // namespace junco::serve

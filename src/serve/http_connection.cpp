// HTTP/1.1 through cpp-httplib. The versions that distributions ship bound neither headers, chunked and compressed
// bodies, nor the time that a client takes, so the library reads only through a stream that does.

#include "serve/http_connection.h"

#include <httplib.h>

#include <charconv>

#include "base/fail.h"

namespace junco::serve {
namespace {

using std::chrono::seconds;

constexpr size_t longest_head = 8192;
constexpr size_t bodies_held = 4;  // Of the largest size.
constexpr seconds idle_time(75);
constexpr seconds head_time(10);
constexpr seconds body_time(30);
constexpr seconds write_time(5);
constexpr seconds linger_time(1);

/// Has the functions that any version of `httplib::Stream` asks for, which is why none says `override`.
// NOLINTBEGIN(modernize-use-override, readability-convert-member-functions-to-static)
class BoundedStream : public httplib::Stream {
 public:
  explicit BoundedStream(const Socket& socket) : socket_(socket), peer_(socket.peer()) {}

  /// Reading fails after this many more bytes.
  void allow_bytes(size_t count) { allowance_ = count; }
  void allow_time(seconds time) { deadline_ = Clock::now() + time; }

  /// Waits for bytes, unless some are buffered. Returns how many there are, or as `Socket::read`.
  ptrdiff_t fill() {
    if (!unread_.empty()) return std::ssize(unread_);
    const ptrdiff_t count = socket_.read(buffer_, deadline_);
    if (count > 0) unread_ = std::span(buffer_).first(count);
    return count;
  }

  void discard_the_rest() {
    while (fill() > 0) unread_ = {};
  }

  ssize_t read(char* bytes, size_t size) {
    if (allowance_ == 0 || fill() <= 0) return -1;
    size = std::min({size, unread_.size(), allowance_});
    std::copy_n(unread_.begin(), size, bytes);
    unread_ = unread_.subspan(size);
    allowance_ -= size;
    return static_cast<ssize_t>(size);
  }

  ssize_t write(const char* bytes, size_t size) {
    return socket_.write_all({bytes, size}, Clock::now() + write_time) ? static_cast<ssize_t>(size) : -1;
  }

  void get_remote_ip_and_port(std::string& ip, int& port) const {
    ip = peer_.address.to_string();
    port = peer_.port;
  }

  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }
  socket_t socket() const { return socket_.descriptor(); }
  time_t duration() const { return 0; }

 private:
  const Socket& socket_;
  Endpoint peer_;
  std::vector<char> buffer_ = std::vector<char>(size_t{64} << 10);
  std::span<char> unread_;
  size_t allowance_ = 0;
  Clock::time_point deadline_;
};
// NOLINTEND(modernize-use-override, readability-convert-member-functions-to-static)

/// A server for one connection, so that its handlers can share that connection's state.
class Conversation : httplib::Server {
 public:
  Conversation(HttpConnection& connection, HttpShared& shared)
      : connection_(connection),
        shared_(shared),
        stream_(connection.socket),
        peer_(connection.socket.peer().address.to_string()) {
    set_keep_alive_timeout(idle_time.count() - 15);
    set_keep_alive_max_count(INT32_MAX);
    set_payload_max_length(SIZE_MAX);  // `answer_body` bounds it, the same way in every version.
    set_pre_routing_handler([this](const httplib::Request&, httplib::Response& response) {
      if (early_reply_) respond(*early_reply_, response);
      return early_reply_ ? HandlerResponse::Handled : HandlerResponse::Unhandled;
    });
    Post(".*", [this](const httplib::Request&, httplib::Response& response, const httplib::ContentReader& reader) {
      respond(answer_body(reader), response);
    });
    set_error_handler(Handler([this](const httplib::Request&, httplib::Response& response) {
      if (!response.body.empty()) return;
      const std::string problem =
          text("the request is not HTTP, came too slowly, or has over {} bytes of headers", longest_head);
      respond(shared_.api.refuse(peer_, 400, problem), response);
    }));
  }

  void run() {
    for (is_read_ = true; is_read_ && !shared_.api.must_stop();) {
      connection_.waiting_since = Clock::now();
      stream_.allow_time(idle_time);
      if (stream_.fill() <= 0) return;
      connection_.waiting_since = Clock::now();
      stream_.allow_time(head_time);
      stream_.allow_bytes(longest_head);
      is_read_ = false;
      bool is_last = false;
      if (!process(*this, is_last) || is_last) break;
    }
    // Closing with bytes unread would reset the connection, and the client would lose the reply.
    connection_.socket.stop_writing();
    stream_.allow_time(linger_time);
    stream_.discard_the_rest();
  }

 private:
  /// Newer versions take the addresses as arguments.
  template <typename Self>
  static bool process(Self& self, bool& is_last) {
    const std::function<void(httplib::Request&)> on_head = [&](httplib::Request& request) { self.take_head(request); };
    if constexpr (requires { self.process_request(self.stream_, false, is_last, on_head); }) {
      return self.process_request(self.stream_, false, is_last, on_head);
    } else {
      return self.process_request(self.stream_, self.peer_, 0, "", 0, false, is_last, on_head);
    }
  }

  void respond(const HttpReply& reply, httplib::Response& response) const {
    response.status = reply.status;
    response.set_content(reply.body, reply.content_type);
    if (!is_read_) response.set_header("Connection", "close");
  }

  void take_head(httplib::Request& request) {
    head_ = {peer_,
             request.method,
             request.path,
             request.get_header_value("Host"),
             request.get_header_value("Content-Type"),
             request.get_header_value("Authorization"),
             request.has_header("Origin")};
    early_reply_ = shared_.api.answer_head(head_);
    if (!early_reply_) early_reply_ = check_framing(request);
    const std::string length = request.get_header_value("Content-Length");
    is_read_ = early_reply_ && !request.has_header("Transfer-Encoding") && (length.empty() || length == "0");
    if (early_reply_) request.headers.erase("Expect");
    // The library is to pass the body on as it is, and the reply too.
    request.headers.erase("Content-Type");
    request.headers.erase("Accept-Encoding");
    request.ranges.clear();
    stream_.allow_time(body_time);
    stream_.allow_bytes(early_reply_ ? 0 : longest_head);
  }

  HttpReply refuse_as_too_large() {
    return shared_.api.refuse(peer_, 413,
                              text("the request has more than {} bytes; see --max-request", shared_.max_body));
  }

  std::optional<HttpReply> check_framing(const httplib::Request& request) {
    if (request.has_header("Content-Encoding") && request.get_header_value("Content-Encoding") != "identity")
      return shared_.api.refuse(peer_, 415, "the request must not be compressed");
    const size_t ways = request.headers.count("Content-Length") + request.headers.count("Transfer-Encoding");
    if (ways == 1 && request.get_header_value("Transfer-Encoding") == "chunked") return std::nullopt;
    const std::string digits = request.get_header_value("Content-Length");
    uint64_t length = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), length);
    if (ways != 1 || error != std::errc() || *end != '\0')
      return shared_.api.refuse(peer_, ways == 0 ? 411 : 400, "the request needs either a Content-Length or chunks");
    return length > shared_.max_body ? std::optional(refuse_as_too_large()) : std::nullopt;
  }

  HttpReply answer_body(const httplib::ContentReader& reader) {
    std::string body;
    std::optional<HttpReply> reply;
    size_t counted = 0;
    const auto give_back = [&](std::atomic<size_t>* held) { *held -= counted; };
    const std::unique_ptr<std::atomic<size_t>, decltype(give_back)> share(&shared_.held_bytes, give_back);
    is_read_ = reader([&](const char* bytes, size_t size) {
      counted += size;
      const bool has_room = (shared_.held_bytes += size) <= bodies_held * shared_.max_body;
      if (counted > shared_.max_body) {
        reply = refuse_as_too_large();
      } else if (!has_room) {
        reply = shared_.api.refuse(peer_, 503, "too many large requests are under way");
      } else {
        body.append(bytes, size);
        // Chunks' sizes and trailers do not come here, so this bounds each stretch of those.
        stream_.allow_bytes(longest_head);
      }
      return !reply;
    });
    if (reply) return *reply;
    if (!is_read_) return shared_.api.refuse(peer_, 400, "the request's body is cut short, malformed or too slow");
    connection_.waiting_since = HttpConnection::working;
    return shared_.api.detect(head_, body, connection_.socket);
  }

  HttpConnection& connection_;
  HttpShared& shared_;
  BoundedStream stream_;
  std::string peer_;
  HttpHead head_;
  std::optional<HttpReply> early_reply_;  // One that does not need the body.
  bool is_read_ = false;                  // Whether the request was read to its end, so that another can follow.
};

}  // namespace

void converse(HttpConnection& connection, HttpShared& shared) { Conversation(connection, shared).run(); }

}  // namespace junco::serve

// The module's entry point: it checks the addresses, starts both servers, and stops them.

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/fail.h"
#include "serve/frigate_server.h"
#include "serve/http_server.h"

namespace junco::serve {
namespace {

/// A listening socket, and the address that clients use for it.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { remove_file(); }

  void open_zmq(const Options& options) {
    const std::string& given = options.zmq;
    if (given.starts_with("ipc://")) {
      const std::string path = given.substr(6);
      require_argument(!path.empty() && path[0] != '@' && path[0] != '*',
                       "an ipc:// address needs a path, whose permissions say who may connect; {} has none", given);
      socket = Socket::listen_at(path);
      file_ = path;
      address = given;
      return;
    }
    require_argument(given.starts_with("tcp://") || given.find("://") == std::string::npos,
                     "--zmq takes tcp://HOST:PORT or ipc://PATH, not {}", given);
    const Endpoint endpoint = Endpoint::resolve(given.substr(given.starts_with("tcp://") ? 6 : 0));
    require_argument(endpoint.address.is_loopback() || !options.clients.empty(),
                     "other machines can reach {}, and Frigate cannot send a key over ZeroMQ; list the addresses that "
                     "may connect, as in --clients 192.168.1.20",
                     given);
    open_tcp("tcp://", endpoint);
  }

  void open_http(const Options& options) {
    const Endpoint endpoint = Endpoint::resolve(options.http.substr(options.http.starts_with("http://") ? 7 : 0));
    require_argument(endpoint.address.is_loopback() || !options.clients.empty() || !options.key.empty(),
                     "other machines can reach {}; give a key with --key-file or JUNCO_API_KEY, or list the addresses "
                     "that may connect, as in --clients 192.168.1.20",
                     options.http);
    open_tcp("http://", endpoint);
  }

  void remove_file() {
    std::error_code ignored;
    if (!file_.empty()) std::filesystem::remove(std::exchange(file_, {}), ignored);
  }

  Socket socket;
  std::string address;

 private:
  void open_tcp(const char* scheme, const Endpoint& endpoint) {
    socket = Socket::listen_on(endpoint);
    address = scheme + socket.local().to_string();
  }

  std::string file_;
};

void run_servers(const Options& options, const Host& host) {
  const ClientList clients(options.clients);
  Listener zmq;
  Listener http;
  if (!options.zmq.empty()) zmq.open_zmq(options);
  if (!options.http.empty()) http.open_http(options);

  Status status(host.log);
  Service service{options, host, status};
  if (!options.model_name.empty())
    service.given = std::make_shared<ModelWorker>(host.load_given(), options.max_queue, status);
  std::optional<FrigateServer> frigate;
  std::optional<HttpServer> deepstack;
  if (zmq.socket) frigate.emplace(service, clients, std::move(zmq.socket), zmq.address);
  if (http.socket) deepstack.emplace(service, clients, std::move(http.socket));
  host.announce(zmq.address, http.address);

  if (frigate) frigate->run();
  while (!host.must_stop()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  deepstack.reset();
  if (frigate && frigate->is_loading()) {
    // Loading cannot be cancelled, and holds nothing that has to be saved.
    zmq.remove_file();
    std::fflush(nullptr);
    std::_Exit(0);
  }
}

}  // namespace
}  // namespace junco::serve

extern "C" JUNCO_API const junco::serve::Module junco_serve_module{junco::serve::run_servers};

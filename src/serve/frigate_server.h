#pragma once

#include <list>
#include <map>

#include "serve/frigate_messages.h"
#include "serve/zmq_router.h"

namespace junco::serve {

/// Answers Frigate's ZeroMQ detector.
///
/// A frame does not name its model, so each connection is bound to the model of its own handshake. Different files
/// often have the same name, so models that clients send are told apart by their bytes.
class FrigateServer {
 public:
  FrigateServer(const Service& service, const ClientList& clients, Socket listener, const std::string& address);

  /// Cancels what has not been answered yet.
  ~FrigateServer();

  /// Serves until the host says to stop, and for a moment longer if answers are still due.
  void run();

  bool is_loading() const;

 private:
  /// What a connection shares with its jobs.
  struct Session {
    std::stop_source gone;
    std::atomic<float> white = 0;  ///< Of its last float frame that showed it.
  };

  struct Client {
    int descriptor = -1;
    std::shared_ptr<Session> session = std::make_shared<Session>();
    std::shared_ptr<ModelWorker> worker = {};
    std::string model_name = {};
    bool has_asked = false;  ///< Whether it has named a model, or been told to.
    std::string refusal = {};
  };

  struct SentModel {
    std::shared_ptr<ModelWorker> worker;
    std::span<const std::byte> file;  ///< Valid while `file_owner` lives, which is at least until it has loaded.
    std::weak_ptr<void> file_owner;
  };

  void take(const ZmqRequest& message);
  void answer_query(Client& client, const ZmqRequest& message, const std::string& name);
  void answer_file(Client& client, const ZmqRequest& message, const std::string& name);
  void answer_frame(Client& client, const ZmqRequest& message, const FrigateRequest& request);
  void detect(ServedModel& model, Session& session, const ZmqRequest& message, FrigateRequest request,
              Clock::time_point received);
  void refuse(const ZmqRequest& message, Outcome outcome, const std::string& problem);
  std::shared_ptr<ModelWorker> worker_for(const MessagePart& file);
  void forget(int descriptor);
  void watch_memory();

  const Service& service_;
  ZmqRouter router_;
  std::list<SentModel> sent_;  // The one that was asked for last comes first.
  std::map<std::string, Client> clients_;
  Clock::time_point next_memory_check_;
  size_t memory_limit_ = SIZE_MAX;  // It is set anew after each model.
};

}  // namespace junco::serve

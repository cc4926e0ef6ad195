#pragma once

// The HTTP interface: DeepStack's detection call, and the pages for monitoring.

#include "serve/model_worker.h"

namespace junco::serve {

/// A request's line, and the headers that matter here.
struct HttpHead {
  std::string peer;
  std::string method;
  std::string path;
  std::string host;
  std::string content_type;
  std::string authorization;
  bool has_origin = false;
};

struct HttpReply {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
};

/// Any thread may use it.
class DeepStackApi {
 public:
  DeepStackApi(const Service& service, bool is_on_loopback) : service_(service), is_on_loopback_(is_on_loopback) {}

  /// Nothing for a detection call, which needs its body.
  std::optional<HttpReply> answer_head(const HttpHead& head);
  HttpReply detect(const HttpHead& head, std::string_view body, const Socket& client);

  bool must_stop() const { return service_.host.must_stop(); }

  /// Also counts and logs it. `problem` must not quote the request, which may hold the key.
  HttpReply refuse(const std::string& peer, int status, const std::string& problem);

 private:
  class Turn;

  bool has_key(const HttpHead& head, std::string_view field) const;

  /// Nothing if the model's queue is full.
  std::optional<Answer> run_model(std::string_view file, float threshold);

  const Service& service_;
  bool is_on_loopback_;
  std::mutex mutex_;
  std::condition_variable turn_ended_;
  uint64_t turns_asked_ = 0;
  uint64_t turns_ended_ = 0;
};

}  // namespace junco::serve

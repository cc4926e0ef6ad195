#include "serve/deepstack.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/fail.h"
#include "serve/access.h"
#include "serve/frigate_messages.h"
#include "serve/multipart.h"

namespace junco::serve {
namespace {

using Body = nlohmann::ordered_json;

// A small file can hold a large picture. With two, one is decoded while the model runs on the other.
constexpr size_t max_decoded_pictures = 2;
constexpr std::chrono::seconds longest_detection(60);
// Below this, nearly every anchor would go through NMS.
constexpr float lowest_confidence = 0.01f;

std::string body_text(const Body& body) { return body.dump(-1, ' ', true, Body::error_handler_t::replace); }

HttpReply failure_reply(int status, const std::string& problem) {
  return {status, body_text({{"success", false}, {"error", problem}})};
}

std::optional<float> confidence_in(std::string_view field) {
  if (field.empty()) return std::nullopt;
  std::string digits(field.substr(0, 64));
  // Programs on Windows write numbers as their user's language does.
  std::ranges::replace(digits, ',', '.');
  std::istringstream stream(digits);
  float confidence = -1;
  require_argument(stream >> confidence && (stream >> std::ws).eof() && confidence >= 0 && confidence <= 1,
                   "min_confidence must be a number from 0 to 1");
  return confidence;
}

Body predictions_of(const Answer& answer, size_t most) {
  Body predictions = Body::array();
  for (const Detection& found : answer.detections) {
    if (predictions.size() == most) break;
    predictions.push_back({{"label", found.label},
                           {"confidence", found.score},
                           {"x_min", std::lround(found.box.x)},
                           {"y_min", std::lround(found.box.y)},
                           {"x_max", std::lround(found.box.x + found.box.width)},
                           {"y_max", std::lround(found.box.y + found.box.height)}});
  }
  return predictions;
}

}  // namespace

/// The right to hold a decoded picture. Requests get it in the order in which they came.
class DeepStackApi::Turn {
 public:
  explicit Turn(DeepStackApi& api) : api_(api) {
    std::unique_lock lock(api.mutex_);
    const uint64_t number = api.turns_asked_;
    if (number - api.turns_ended_ >= max_decoded_pictures + api.service_.options.max_queue) return;
    ++api.turns_asked_;
    const auto has_come = [&] { return number < api.turns_ended_ + max_decoded_pictures; };
    is_held = true;
    had_to_wait = !has_come();
    ++api.service_.status.queued;
    api.turn_ended_.wait(lock, has_come);
    --api.service_.status.queued;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    const std::lock_guard lock(api_.mutex_);
    api_.turns_ended_ += is_held ? 1 : 0;
    api_.turn_ended_.notify_all();
  }

  bool is_held = false;  ///< False if too many are waiting.
  bool had_to_wait = false;

 private:
  DeepStackApi& api_;
};

HttpReply DeepStackApi::refuse(const std::string& peer, int status, const std::string& problem) {
  const Outcome outcome = status == 401 || status == 403 ? Outcome::denied
                          : status == 503                ? Outcome::busy
                          : status == 500                ? Outcome::failed
                                                         : Outcome::invalid;
  service_.status.report(Protocol::http, outcome, peer, problem);
  return failure_reply(status, problem);
}

bool DeepStackApi::has_key(const HttpHead& head, std::string_view field) const {
  const std::string& key = service_.options.key;
  return key.empty() || is_same_key(field, key) || is_same_key(head.authorization, "Bearer " + key);
}

std::optional<HttpReply> DeepStackApi::answer_head(const HttpHead& head) {
  // Any web page can make its reader's browser post a form to this machine. Browsers always add an Origin to those.
  if (service_.options.key.empty() && (head.has_origin || (is_on_loopback_ && !is_local_host(head.host))))
    return refuse(head.peer, 403, "a request from a web page, or for a public host name, needs a server with a key");
  std::string_view path = head.path;
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path == "/v1/vision/detection") {
    if (head.method != "POST") return refuse(head.peer, 405, "/v1/vision/detection takes POST");
    if (!service_.given) return refuse(head.peer, 404, "the server was started without a model");
    return std::nullopt;
  }
  // Blue Iris asks for this list.
  if (path == "/v1/vision/custom/list")
    return HttpReply{200, body_text({{"success", true}, {"models", Body::array()}})};
  if (!path.empty() && path != "/health" && path != "/metrics")
    return refuse(head.peer, 404, "there are only /v1/vision/detection, /health and /metrics");
  if (head.method != "GET" && head.method != "HEAD") return refuse(head.peer, 405, "this page takes GET");
  if (path != "/metrics") return HttpReply{200, body_text({{"success", true}, {"status", "ok"}})};
  if (!has_key(head, "")) return refuse(head.peer, 401, "/metrics needs the header 'Authorization: Bearer KEY'");
  return HttpReply{200, service_.status.metrics(), "text/plain; version=0.0.4"};
}

HttpReply DeepStackApi::detect(const HttpHead& head, std::string_view body, const Socket& client) try {
  const Clock::time_point received = Clock::now();
  std::map<std::string, std::string_view> fields = parse_form(head.content_type, body);
  if (!has_key(head, fields["api_key"])) return refuse(head.peer, 401, "the api_key is missing or wrong");
  require_argument(!fields["image"].empty(), "the form has no picture in the field 'image'");
  const std::optional<float> confidence = confidence_in(fields["min_confidence"]);
  const Turn turn(*this);
  if (must_stop()) return refuse(head.peer, 503, "the server is stopping");
  // A client that times out sends its next picture at once, so working on its last one would keep the queue full.
  if (turn.had_to_wait && client.has_peer_left()) {
    service_.status.count(Protocol::http, Outcome::abandoned);
    return failure_reply(503, "the client closed the connection while it was queued");
  }
  const Options& options = service_.options;
  const float threshold = confidence ? std::max(*confidence, options.threshold.value_or(lowest_confidence))
                                     : options.threshold.value_or(usual_threshold);
  const std::optional<Answer> answer = turn.is_held ? run_model(fields["image"], threshold) : std::nullopt;
  if (!answer) return refuse(head.peer, 503, "the queue is full; the model cannot keep up with its clients");

  // Frigate, which sends no min_confidence, crashes on more predictions than it has rows.
  const size_t most = confidence || options.top ? SIZE_MAX : frigate_rows;
  const Body predictions = predictions_of(*answer, most);
  service_.status.count_answer(Protocol::http, received, answer->model_seconds);
  return {200, body_text({{"success", true},
                          {"predictions", predictions},
                          {"model_ms", std::round(answer->model_seconds * 1e6) / 1e3}})};
} catch (const std::exception& error) {
  return refuse(head.peer, outcome_of(error) == Outcome::invalid ? 400 : 500, error.what());
}

std::optional<Answer> DeepStackApi::run_model(std::string_view file, float threshold) {
  Image image;
  try {
    image = service_.host.decode_image({reinterpret_cast<const uint8_t*>(file.data()), file.size()});
  } catch (const std::exception& error) {
    fail(ErrorCategory::invalid_argument, "cannot read the picture: {}", error.what());
  }
  std::stop_source stop;
  const auto job = std::make_shared<std::packaged_task<Answer(ServedModel*)>>(
      [&](ServedModel* model) { return model->detect(image, threshold, stop.get_token()); });
  std::future<Answer> answer = job->get_future();
  if (!service_.given->enqueue([job](ServedModel* model, const std::string&) { (*job)(model); })) return std::nullopt;
  const Clock::time_point deadline = Clock::now() + longest_detection;
  while (answer.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
    if (must_stop() || Clock::now() > deadline) stop.request_stop();
  }
  return answer.get();
}

}  // namespace junco::serve

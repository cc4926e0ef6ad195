#include "serve/frigate_server.h"

#include <algorithm>
#include <future>

#include "base/fail.h"

namespace junco::serve {
namespace {

constexpr std::chrono::milliseconds tick(100);
constexpr std::chrono::seconds last_answers(1);

/// More than valid requests take at one time.
size_t working_memory(const Options& options) {
  const size_t for_pictures = options.http.empty() ? 0 : size_t{1} << 30;
  return 4 * options.max_upload + 8 * options.max_request + for_pictures + (size_t{64} << 20);
}

/// Whether a client's word must do, since it could not send the given model to be compared.
bool goes_by_name(const Service& service) {
  return service.given && service.given->model()->traits().file_size.value_or(SIZE_MAX) > service.options.max_upload;
}

}  // namespace

FrigateServer::FrigateServer(const Service& service, const ClientList& clients, Socket listener,
                             const std::string& address)
    : service_(service),
      router_(std::move(listener), address, std::max(service.options.max_request, service.options.max_upload), clients,
              service.status) {}

FrigateServer::~FrigateServer() {
  for (auto& [id, client] : clients_) client.session->gone.request_stop();
  if (!service_.given) return;
  // That worker lives on, so wait until none of its jobs refers to this object.
  const auto done = std::make_shared<std::promise<void>>();
  while (!service_.given->enqueue([done](ServedModel*, const std::string&) { done->set_value(); }))
    std::this_thread::sleep_for(tick / 10);
  done->get_future().wait();
}

void FrigateServer::run() {
  ZmqRouter::Handlers handlers{[&](const ZmqRequest& message) { take(message); },
                               [&](int descriptor) { forget(descriptor); }};
  while (!service_.host.must_stop()) {
    router_.poll(tick, handlers);
    watch_memory();
  }
  handlers.on_request = [](const ZmqRequest&) {};
  const auto is_waiting = [](const auto& entry) { return entry.second.session.use_count() > 1; };
  for (const auto end = Clock::now() + last_answers; Clock::now() < end && std::ranges::any_of(clients_, is_waiting);)
    router_.poll(tick / 10, handlers);
  router_.flush();
}

bool FrigateServer::is_loading() const {
  return std::ranges::any_of(sent_, [](const SentModel& sent) { return sent.worker->is_loading(); });
}

void FrigateServer::take(const ZmqRequest& message) try {
  Client& client = clients_[message.envelope[0]];
  client.descriptor = message.descriptor;
  std::vector<std::span<const std::byte>> parts(message.parts.size());
  std::ranges::transform(message.parts, parts.begin(), &MessagePart::bytes);
  const FrigateRequest request = FrigateRequest::parse(parts);
  switch (request.kind) {
    case FrigateRequest::Kind::model_query: return answer_query(client, message, request.model_name);
    case FrigateRequest::Kind::model_file: return answer_file(client, message, request.model_name);
    case FrigateRequest::Kind::frame: return answer_frame(client, message, request);
  }
} catch (const std::exception& error) {
  refuse(message, Outcome::invalid, error.what());
}

void FrigateServer::refuse(const ZmqRequest& message, Outcome outcome, const std::string& problem) {
  service_.status.report(Protocol::zmq, outcome, message.peer, problem);
  router_.reply(message.envelope, error_reply(problem));
}

void FrigateServer::answer_query(Client& client, const ZmqRequest& message, const std::string& name) {
  if (goes_by_name(service_) && name == service_.options.model_name) {
    client.worker = service_.given;
  } else if (client.worker && (name != client.model_name || client.worker->model() == nullptr)) {
    client.worker = nullptr;
  }
  client.model_name = name;
  client.has_asked = true;
  client.refusal = "the model that this client named has not been sent";
  router_.reply(message.envelope, reply_to_query(name, client.worker != nullptr));
}

void FrigateServer::answer_file(Client& client, const ZmqRequest& message, const std::string& name) {
  const auto conclude = [this, envelope = message.envelope, peer = message.peer, name](Outcome outcome,
                                                                                       const std::string& problem) {
    if (outcome != Outcome::ok) service_.status.report(Protocol::zmq, outcome, peer, text("{}: {}", name, problem));
    router_.reply(envelope, reply_to_file(name, problem));
  };
  client.worker = nullptr;
  client.model_name = name;
  client.has_asked = true;
  try {
    client.worker = worker_for(message.parts[1]);
  } catch (const std::exception& error) {
    client.refusal = error.what();
    return conclude(Outcome::invalid, client.refusal);
  }
  if (client.worker->model() != nullptr) return conclude(Outcome::ok, "");
  const bool is_queued = client.worker->enqueue([this, conclude, name](ServedModel* model, const std::string& problem) {
    if (model != nullptr) service_.status.log(text("loaded {}: {}", name, model->traits().description));
    conclude(model != nullptr ? Outcome::ok : Outcome::invalid, problem);
  });
  if (!is_queued) conclude(Outcome::busy, "too many clients are waiting for this model to load");
}

std::shared_ptr<ModelWorker> FrigateServer::worker_for(const MessagePart& file) {
  const Options& options = service_.options;
  if (service_.given) {
    require_argument(service_.given->model()->has_file(file.bytes),
                     "this server runs only {}, and the client has another file; start it without a model to let "
                     "clients send theirs",
                     options.model_name);
    return service_.given;
  }
  require_argument(file.bytes.size() <= options.max_upload, "the model has {} bytes, but --max-upload is {}",
                   file.bytes.size(), options.max_upload);
  const auto same = std::ranges::find_if(sent_, [&](const SentModel& sent) {
    const std::shared_ptr<void> owner = sent.file_owner.lock();
    if (owner && sent.worker->is_loading()) return std::ranges::equal(sent.file, file.bytes);
    return sent.worker->model() != nullptr && sent.worker->model()->has_file(file.bytes);
  });
  if (same != sent_.end()) {
    sent_.splice(sent_.begin(), sent_, same);
    return same->worker;
  }

  sent_.remove_if([](const SentModel& sent) { return !sent.worker->is_loading() && sent.worker->model() == nullptr; });
  if (sent_.size() >= options.max_models) {
    const auto unused = std::find_if(sent_.rbegin(), sent_.rend(), [](const SentModel& sent) {
      return sent.worker.use_count() == 1 && !sent.worker->is_loading();
    });
    require_argument(unused != sent_.rend(), "other clients are using all the models that --max-models {} allows",
                     options.max_models);
    sent_.erase(std::next(unused).base());
  }
  const auto load = [&host = service_.host, file] { return host.load_sent(file.bytes); };
  sent_.push_front({std::make_shared<ModelWorker>(load, options.max_queue, service_.status), file.bytes, file.owner});
  memory_limit_ = SIZE_MAX;
  return sent_.front().worker;
}

void FrigateServer::answer_frame(Client& client, const ZmqRequest& message, const FrigateRequest& request) {
  const size_t limit = service_.options.max_request;
  require_argument(request.frame.bytes.size() <= limit, "the frame has {} bytes, but --max-request is {}",
                   request.frame.bytes.size(), limit);
  if (!client.has_asked) client.worker = service_.given;
  if (!client.worker) {
    if (!client.refusal.empty()) return refuse(message, Outcome::invalid, client.refusal);
    // After a restart of the server, ZeroMQ reconnects without Frigate noticing. Only a timeout makes Frigate send its
    // model again, so once the client has been told what is wrong, it gets no reply.
    if (std::exchange(client.has_asked, true)) return service_.status.count(Protocol::zmq, Outcome::invalid);
    return refuse(message, Outcome::invalid, "no model has been sent on this connection");
  }
  const bool is_queued =
      client.worker->enqueue([this, message, request, session = client.session, received = Clock::now()](
                                 ServedModel* model, const std::string& problem) {
        if (model == nullptr) return refuse(message, Outcome::failed, problem);
        detect(*model, *session, message, request, received);
      });
  if (!is_queued) refuse(message, Outcome::busy, "the queue is full; the model cannot keep up with its clients");
}

void FrigateServer::detect(ServedModel& model, Session& session, const ZmqRequest& message, FrigateRequest request,
                           Clock::time_point received) try {
  if (session.gone.stop_requested()) return service_.status.count(Protocol::zmq, Outcome::abandoned);
  const ModelTraits& traits = model.traits();
  if (Frame& frame = request.frame; frame.is_float) {
    if (const std::optional<float> white = white_of(frame)) session.white = *white;
    frame.white = session.white > 0 ? session.white.load() : traits.takes_fractions ? 1 : 255;
  }
  const float threshold = service_.options.threshold.value_or(usual_threshold);
  const Answer answer = model.detect(request.frame, threshold, session.gone.get_token());
  service_.status.count_answer(Protocol::zmq, received, answer.model_seconds);
  router_.reply(message.envelope, reply_to_frame(request, answer, traits));
} catch (const std::exception& error) {
  if (session.gone.stop_requested()) return service_.status.count(Protocol::zmq, Outcome::abandoned);
  refuse(message, outcome_of(error), error.what());
}

void FrigateServer::forget(int descriptor) {
  std::erase_if(clients_, [&](const auto& entry) {
    if (entry.second.descriptor != descriptor) return false;
    entry.second.session->gone.request_stop();
    return true;
  });
}

// ZeroMQ bounds each part of a message but not their number, and shows none of them before the last. So the only sign
// of a message that never ends is the memory that it takes.
void FrigateServer::watch_memory() {
  if (Clock::now() < next_memory_check_) return;
  next_memory_check_ = Clock::now() + tick;
  const size_t resident = resident_bytes();
  if (is_loading()) {
    memory_limit_ = SIZE_MAX;
    return;
  }
  memory_limit_ = std::min(memory_limit_, resident + working_memory(service_.options));
  if (resident <= memory_limit_) return;
  service_.status.log("ending all ZeroMQ connections, since unfinished messages fill the memory");
  router_.hang_up_on_all();
  // The allocator may keep what is freed, and then uses that first.
  memory_limit_ = resident + service_.options.max_request;
}

}  // namespace junco::serve

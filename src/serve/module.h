#pragma once

// What the command and the module libjunco_serve.so know of each other. The module speaks the protocols, and the
// command runs the models.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "junco/results.h"

namespace junco::serve {

/// The score below which both Frigate and DeepStack drop a detection.
constexpr float usual_threshold = 0.4f;

/// Three channels of pixels, in the order that the model takes them.
struct Frame {
  std::span<const std::byte> bytes;
  Size size;
  bool channels_first = false;
  bool is_float = false;
  float white = 255;  ///< The value of a full channel: 255, or 1 for normalised floats.
};

struct Answer {
  std::vector<Detection> detections;  ///< The best first.
  double model_seconds = 0;           ///< Inference and decoding, without preprocessing.
};

/// What a protocol has to know of a model.
struct ModelTraits {
  bool has_queries = false;         ///< It is of the DETR family, and gives a score for each query and class.
  bool takes_fractions = false;     ///< It takes pixels as floats from 0 to 1, or does not say what it takes.
  std::optional<size_t> file_size;  ///< If a client could send it.
  std::string description;          ///< For the log.
};

/// A detector that has been run once already. One thread at a time may detect; any may call the rest.
class ServedModel {
 public:
  virtual ~ServedModel() = default;

  virtual Answer detect(const Frame& frame, float threshold, const std::stop_token& stop) = 0;
  virtual Answer detect(const Image& image, float threshold, const std::stop_token& stop) = 0;
  virtual bool has_file(std::span<const std::byte> bytes) const = 0;
  virtual const ModelTraits& traits() const = 0;
};

struct Options {
  std::string zmq;                   ///< The address to listen on; empty for none.
  std::string http;                  ///< Likewise.
  std::string model_name;            ///< The file name of the only model; empty if clients send their own.
  std::vector<std::string> clients;  ///< The addresses and networks that may connect; empty for any.
  std::string key;
  std::optional<float> threshold;  ///< As the user gave them. The models apply `top` by themselves.
  std::optional<int> top;
  size_t max_request = size_t{32} << 20;
  size_t max_upload = size_t{256} << 20;
  size_t max_models = 4;
  size_t max_queue = 32;  ///< For each model.
};

/// What the command does for the module. Any thread may call these.
struct Host {
  std::function<std::unique_ptr<ServedModel>()> load_given;
  std::function<std::unique_ptr<ServedModel>(std::span<const std::byte> file)> load_sent;
  std::function<Image(std::span<const uint8_t> file)> decode_image;
  std::function<void(const std::string& zmq, const std::string& http)> announce;  ///< With the ports filled in.
  std::function<void(const std::string& line)> log;
  std::function<bool()> must_stop;
};

struct Module {
  /// Returns once `must_stop` says so. Throws if it cannot start.
  void (*serve)(const Options& options, const Host& host);
};

}  // namespace junco::serve

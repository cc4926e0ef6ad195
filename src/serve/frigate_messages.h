#pragma once

// The messages of Frigate's ZeroMQ detector. Each is a JSON header, and often a second part of raw bytes.

#include <string>
#include <string_view>
#include <vector>

#include "serve/module.h"

namespace junco::serve {

constexpr size_t frigate_rows = 20;

using Reply = std::vector<std::string>;

struct FrigateRequest {
  enum class Kind { model_query, model_file, frame };

  /// Throws if the parts are no valid request. A frame borrows their bytes, and its `white` is not known yet.
  static FrigateRequest parse(std::span<const std::span<const std::byte>> parts);

  Kind kind = Kind::frame;
  std::string model_name = {};
  std::string model_type = {};
  Frame frame = {};
};

/// Frigate's `float` runs to 1 and its `float_denorm` to 255, and the header calls both float32. This returns the value
/// of white, or nothing for a frame of only zeros and ones, which could be either. Throws if it is neither.
std::optional<float> white_of(const Frame& frame);

Reply reply_to_query(const std::string& model_name, bool is_ready);

/// An empty `problem` means that the model is ready.
Reply reply_to_file(const std::string& model_name, const std::string& problem);

/// A row for each of the best detections: the class, the score, and top, left, bottom and right as fractions.
Reply reply_to_frame(const FrigateRequest& request, const Answer& answer, const ModelTraits& traits);

Reply error_reply(const std::string& problem);

}  // namespace junco::serve

#include "cli/served_detector.h"

#include <algorithm>
#include <cstring>

#include "cli/output.h"

namespace junco::cli {
namespace {

/// Gives a frame's pixels back as interleaved bytes. That loses nothing, since Frigate made its floats from bytes.
template <typename T>
void interleave(const serve::Frame& frame, std::span<uint8_t> pixels) {
  const float scale = 255 / frame.white;
  const std::byte* source = frame.bytes.data();
  uint8_t* target = pixels.data();
  const auto byte_at = [=](size_t at) {
    T value{};
    std::memcpy(&value, source + at * sizeof value, sizeof value);
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): no value is negative, and `lround` would not vectorise.
    if constexpr (std::is_same_v<T, float>) return static_cast<uint8_t>(static_cast<int>(value * scale + 0.5f));
    return static_cast<uint8_t>(value);
  };
  const size_t count = pixels.size() / 3;
  if (!frame.channels_first) {
    for (size_t at = 0; at < 3 * count; ++at) target[at] = byte_at(at);
    return;
  }
  // Converting a short run of each channel first lets that loop vectorise.
  constexpr size_t run = 1024;
  std::array<std::array<uint8_t, run>, 3> channels{};
  for (size_t first = 0; first < count; first += run) {
    const size_t length = std::min(run, count - first);
    for (size_t channel = 0; channel < 3; ++channel) {
      for (size_t at = 0; at < length; ++at) channels[channel][at] = byte_at(channel * count + first + at);
    }
    for (size_t at = 0; at < length; ++at) {
      for (size_t channel = 0; channel < 3; ++channel) target[3 * (first + at) + channel] = channels[channel][at];
    }
  }
}

bool only_divides(const std::optional<Normalization>& normalization, float divisor) {
  const auto [mean, deviation] = normalization.value_or(Normalization());
  return std::ranges::count(mean, 0.0f) == 3 && std::ranges::count(deviation, divisor) == 3;
}

}  // namespace

ServedDetector::ServedDetector(const Model& model, const TaskOptions& options)
    : Detector(model, options), model_(model) {
  for (const Tensor& input : engine().inputs()) {
    const bool is_filled = input.info().index == engine().input(image_input().position).info().index ||
                           input.name() == "orig_target_sizes" || input.name() == "pixel_mask";
    if (!is_filled) refuse("the model needs the input '" + input.name() + "' besides the image, which no client sends");
  }
  traits_ = {.has_queries = raw_outputs() == RawOutputs::detr_queries,
             .takes_fractions = !knows_pixels() || only_divides(image_input().normalization, 255),
             .file_size = is_sendable(model) ? std::optional(model.file_size()) : std::nullopt,
             .description = finding("image") + "; " + finding("layout") + "; on " + std::string(engine().device())};
  const Size size = image_input().size;
  const std::vector<float> grey(size_t{3} * size.width * size.height, 0.5f);
  ServedDetector::detect({.bytes = std::as_bytes(std::span(grey)), .size = size, .is_float = true, .white = 1},
                         serve::usual_threshold, {});
  engine().reset_state();
}

std::string ServedDetector::finding(std::string_view topic) const {
  const auto found = std::ranges::find(findings(), topic, &Finding::topic);
  return found != findings().end() ? found->value : "";
}

bool ServedDetector::has_file(std::span<const std::byte> bytes) const {
  return bytes.size() == model_.file_size() && std::memcmp(bytes.data(), model_.data().data(), bytes.size()) == 0;
}

bool ServedDetector::is_input(const serve::Frame& frame) const {
  const ImageInput& input = image_input();
  if (frame.size != input.size || input.channels != 3 || frame.channels_first != input.channels_first ||
      input.dtype != (frame.is_float ? DType::float32 : DType::uint8))
    return false;
  if (!frame.is_float) return knows_pixels() && !input.normalization;
  return !knows_pixels() || only_divides(input.normalization, 255 / frame.white);
}

serve::Answer ServedDetector::detect(const serve::Frame& frame, float threshold, const std::stop_token& stop) {
  // A frame that is the input already is never read as a picture, which then only gives its size.
  std::span pixels(reinterpret_cast<const uint8_t*>(frame.bytes.data()),
                   size_t{3} * frame.size.width * frame.size.height);
  if (!is_input(frame) && (frame.is_float || frame.channels_first)) {
    pixels_.resize(pixels.size());
    (frame.is_float ? interleave<float> : interleave<uint8_t>)(frame, pixels_);
    pixels = pixels_;
  }
  frame_ = &frame;
  const auto forget = [](ServedDetector* self) { self->frame_ = nullptr; };
  const std::unique_ptr<ServedDetector, decltype(forget)> until_done(this, forget);
  // Frigate's input_pixel_format has put the channels in the model's order.
  return ServedDetector::detect(
      Image::view(pixels, image_input().bgr ? PixelFormat::bgr : PixelFormat::rgb, frame.size), threshold, stop);
}

serve::Answer ServedDetector::detect(const Image& image, float threshold, const std::stop_token& stop) {
  set_threshold(threshold);
  std::vector<Detection> detections = run(image, stop);
  const Timing timing = last_timing();
  return {std::move(detections), std::chrono::duration<double>(timing.infer + timing.decode).count()};
}

void ServedDetector::convert_pixels(const Image& image, const Transform& transform, const Tensor& input) {
  if (frame_ != nullptr && is_input(*frame_)) {
    std::ranges::copy(frame_->bytes, input.bytes().begin());
  } else if (frame_ != nullptr && frame_->is_float && !knows_pixels()) {
    // The client's choice of floats says what the model does not.
    ImageInput as_sent = image_input();
    as_sent.normalization.emplace().deviation.fill(255 / frame_->white);
    junco::convert_pixels(image, transform, as_sent, input);
  } else {
    Detector::convert_pixels(image, transform, input);
  }
}

}  // namespace junco::cli

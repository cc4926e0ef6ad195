#pragma once

#include "junco/junco.h"
#include "serve/module.h"

namespace junco::cli {

/// Whether a client could send the model: it is of a format that is one file.
inline bool is_sendable(const Model& model) { return model.format() == "tflite" || model.format() == "onnx"; }

/// A detector for `junco serve`. It has run once when it is built, so its first client does not wait for that.
class ServedDetector : public serve::ServedModel, Detector {
 public:
  ServedDetector(const Model& model, const TaskOptions& options);
  ~ServedDetector() override { close(); }

  serve::Answer detect(const serve::Frame& frame, float threshold, const std::stop_token& stop) override;
  serve::Answer detect(const Image& image, float threshold, const std::stop_token& stop) override;
  bool has_file(std::span<const std::byte> bytes) const override;
  const serve::ModelTraits& traits() const override { return traits_; }

  using Detector::check_pixels;
  using Detector::engine;
  using Detector::labels;

  bool has_sigmoid_grids() { return raw_outputs() == RawOutputs::sigmoid_grids; }

 private:
  /// What `junco inspect` says on a topic.
  std::string finding(std::string_view topic) const;

  void convert_pixels(const Image& image, const Transform& transform, const Tensor& input) override;
  bool uses_image_tensor() const override { return false; }

  /// Whether the frame is the very tensor that preprocessing would make of it.
  bool is_input(const serve::Frame& frame) const;

  Model model_;
  serve::ModelTraits traits_;
  std::vector<uint8_t> pixels_;
  const serve::Frame* frame_ = nullptr;  // The one that is being detected in, if it is no picture.
};

}  // namespace junco::cli

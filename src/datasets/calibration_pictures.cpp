#include "datasets/dataset.h"
#include "junco/datasets.h"
#include "junco/media.h"
#include "junco/tasks.h"

namespace junco {

std::vector<uint8_t> quantize_on_pictures(const Model& model, const std::filesystem::path& folder,
                                          ConvertOptions options, TaskOptions task, size_t max_pictures) {
  const std::vector<std::filesystem::path> pictures = datasets::pictures_in(folder);
  if (pictures.empty()) datasets::refuse("{} holds no pictures to calibrate on", folder.string());
  task.signature = options.signature;
  task.shapes = options.shapes;
  task.twin.emplace();
  Preprocessor source(model, task);
  source.check_pixels();
  if (source.engine().inputs().size() > 1)
    datasets::refuse("the model has other inputs besides the image; calibrate it on arrays");
  const Tensor input = source.engine().input(0);
  if (options.shapes.empty()) options.shapes[input.name()] = input.shape();
  QuantizeOptions& quantize = options.quantize ? *options.quantize : options.quantize.emplace();
  quantize.arrays.clear();
  quantize.samples = std::min(pictures.size(), max_pictures);
  quantize.fill = [&, count = quantize.samples](size_t sample, const std::vector<Tensor>& inputs) {
    inputs[0].copy_from(source.run(read_image(pictures[sample * pictures.size() / count])));
  };
  const std::vector<uint8_t> file = model.to_tflite(options);
  const Model quantized = Model::load(std::as_bytes(std::span(file)), model.path(), {.limits = model.limits()});

  // The weights that told a task how to prepare pictures are no longer floats, so the file has to say it.
  const ImageInput& image = source.image_input();
  task.signature = task.pixels = {};
  task.shapes = {};
  if (image.normalization) {
    task.mean.assign(image.normalization->mean.begin(), image.normalization->mean.end());
    task.deviation.assign(image.normalization->deviation.begin(), image.normalization->deviation.end());
  }
  task.bgr = image.bgr;
  const Preprocessor result(quantized, task);
  if (result.aspect() != source.aspect()) task.aspect = source.aspect();
  if (result.image_input().filter != image.filter) task.antialias = image.filter != ResizeFilter::bilinear;
  return add_metadata(quantized, task);
}

}  // namespace junco

// Runs the bundled classifier on a picture: classify_shape MODEL LABELS PICTURE

#include <junco/junco.h>
#include <stb/stb_image.h>

#include <cstdio>
#include <fstream>
#include <memory>
#include <string>

namespace {

void classify(const char* model_path, const char* labels_path, const char* picture_path) {
  int width = 0;
  int height = 0;
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(stbi_load(picture_path, &width, &height, nullptr, 3),
                                                         stbi_image_free);
  if (!pixels) throw std::runtime_error(std::string("cannot read ") + picture_path + ": " + stbi_failure_reason());

  // This model is convolutional up to a mean, so it takes a picture of any size.
  const junco::Shape shape{1, height, width, 3};
  junco::Engine engine(junco::Model::load(model_path), {.shapes = {{"image", shape}}});
  engine.input("image").copy_from(std::span(pixels.get(), shape.elements()));
  engine.run();

  std::printf("%s, in %.2f ms on the CPU (%s):\n", picture_path, engine.last_run_time().count(),
              std::string(engine.isa()).c_str());
  std::ifstream labels(labels_path);
  for (const float score : engine.output("scores").as<float>()) {
    std::string label;
    labels >> label;
    std::printf("  %-9s %.3f\n", label.c_str(), score);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) {
    std::fputs("usage: classify_shape MODEL LABELS PICTURE\n", stderr);
    return 2;
  }
  try {
    classify(arguments[1], arguments[2], arguments[3]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "classify_shape: %s\n", error.what());
    return 1;
  }
}

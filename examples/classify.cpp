// Classifies a picture: classify MODEL LABELS PICTURE

#include <junco/junco.h>

#include <cstdio>

int main(int count, char** arguments) {
  if (count != 4) {
    std::fputs("usage: classify MODEL LABELS PICTURE\n", stderr);
    return 2;
  }
  try {
    junco::Classifier classifier(arguments[1], {.labels = arguments[2]});
    for (const junco::Classification& found : classifier.run(junco::read_image(arguments[3]))) {
      std::printf("%.3f  %s\n", found.score, found.label.c_str());
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "classify: %s\n", error.what());
    return 1;
  }
}

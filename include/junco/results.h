#pragma once

// The results of the vision tasks. Positions are pixels of the source image as it is displayed. A class without a name
// has its id as its label.

#include <string>
#include <vector>

#include "junco/image.h"

namespace junco {

struct Classification {
  int id = 0;
  std::string label;
  float score = 0;
  std::string head = {};  ///< The name of the output, if the model has several classification heads.
};

struct Keypoint {
  std::string name;
  float x = 0;
  float y = 0;
  float score = 0;
};

/// The pixels of one object.
struct InstanceMask {
  Size source;                  ///< The size of the picture.
  Region region;                ///< The object has no pixels outside it.
  std::vector<uint8_t> pixels;  ///< Of the region, row by row: 1 for the object, and 0 for anything else.
};

struct Detection {
  int id = 0;
  std::string label;
  float score = 0;
  Box box;
  std::vector<Keypoint> keypoints = {};   ///< From a face, palm or body detector.
  std::vector<Point> corners = {};        ///< The four corners of an oriented box, which `box` encloses.
  std::optional<InstanceMask> mask = {};  ///< From an instance segmentation model, as is `polygon`.
  std::vector<Point> polygon = {};        ///< The mask's outline, without its holes.
  int track = 0;                          ///< From a `Tracker`, which counts objects from 1. It also sets `trail`.
  std::vector<Point> trail = {};          ///< The box's recent centres, the oldest first.
};

struct Segment {
  int id = 0;
  std::string label;
  int64_t pixels = 0;
};

struct Segmentation {
  Size size;
  std::vector<uint8_t> mask;     ///< Each pixel's class, row by row; 0 if filtered out or outside the crop.
  std::vector<Segment> classes;  ///< The largest first.
};

struct Pose {
  float score = 0;
  std::vector<Keypoint> keypoints;
};

/// In the model's own unit: a distance for some models, and its inverse for others, such as MiDaS.
struct DepthMap {
  Size size;
  std::vector<float> values;  ///< For each pixel, row by row; NaN outside the crop.
  float low = 0;
  float high = 0;
};

/// `z` is a relative depth, on the scale of `x`. Smaller is nearer.
struct Landmark {
  std::string name;
  float x = 0;
  float y = 0;
  float z = 0;
  float visibility = 1;  ///< Only body models estimate it.
};

/// One hand, face or body.
struct Landmarks {
  float score = 0;
  std::vector<Landmark> points;
  std::string label = {};  ///< "left hand", "right hand", "face" or "body".
};

}  // namespace junco

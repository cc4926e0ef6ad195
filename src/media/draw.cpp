#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "junco/media.h"
#include "media/painter.h"

namespace junco {
namespace {

using media::Color;
using media::Painter;

constexpr float min_keypoint_score = 0.2f;

constexpr std::array<std::pair<const char*, const char*>, 16> skeleton{{{"nose", "left_eye"},
                                                                        {"nose", "right_eye"},
                                                                        {"left_eye", "left_ear"},
                                                                        {"right_eye", "right_ear"},
                                                                        {"left_shoulder", "right_shoulder"},
                                                                        {"left_shoulder", "left_elbow"},
                                                                        {"left_elbow", "left_wrist"},
                                                                        {"right_shoulder", "right_elbow"},
                                                                        {"right_elbow", "right_wrist"},
                                                                        {"left_shoulder", "left_hip"},
                                                                        {"right_shoulder", "right_hip"},
                                                                        {"left_hip", "right_hip"},
                                                                        {"left_hip", "left_knee"},
                                                                        {"left_knee", "left_ankle"},
                                                                        {"right_hip", "right_knee"},
                                                                        {"right_knee", "right_ankle"}}};

/// Hues are a golden angle apart, so that neighbouring ids get very different colours.
Color color_of(int id) {
  const double hue = 6 * std::fmod(0.55 + 0.381966 * std::abs(static_cast<double>(id)), 1.0);
  Color color{};
  for (int channel = 0; channel < 3; ++channel) {
    const double distance = std::abs(std::remainder(hue - 2 * channel, 6.0));
    color[channel] = static_cast<uint8_t>(40 + 200 * std::clamp(2 - distance, 0.0, 1.0));
  }
  return color;
}

std::string caption(const std::string& label, float score) { return text("{} {:.2f}", label, score); }

void add_to_legend(const Painter& painter, int& lines, const std::string& label, Color color) {
  painter.draw_label({0, static_cast<float>(lines++) * painter.label_height()}, label, color);
}

void draw_dot(const Painter& painter, Point point, Color color) {
  painter.draw_line(point, point, 4 * painter.line_width(), color);
  painter.draw_line(point, point, 2 * painter.line_width(), {255, 255, 255});
}

void draw_path(const Painter& painter, const std::vector<Point>& points, bool is_closed, Color color) {
  for (size_t at = 0; at + (is_closed ? 0 : 1) < points.size(); ++at)
    painter.draw_line(points[at], points[(at + 1) % points.size()], painter.line_width(), color);
}

template <typename Visit>
void for_each_pixel(const InstanceMask& mask, Size image, const Visit& visit) {
  if (mask.pixels.empty()) return;
  const auto [left, top, width, height] = mask.region;
  if (mask.source != image || !mask.region.lies_in(image) || std::ssize(mask.pixels) != int64_t{width} * height)
    fail(ErrorCategory::invalid_argument, "a detection's mask is not for an image of {} by {}", image.width,
         image.height);
  const uint8_t* pixel = mask.pixels.data();
  for (int y = top; y < top + height; ++y) {
    for (int x = left; x < left + width; ++x) {
      if (*pixel++ != 0) visit(x, y);
    }
  }
}

void draw_pose(const Painter& painter, const Pose& pose, Color color) {
  const auto seen = [&](const char* name) {
    const auto found = std::ranges::find(pose.keypoints, name, &Keypoint::name);
    return found != pose.keypoints.end() && found->score >= min_keypoint_score
               ? std::optional(Point{found->x, found->y})
               : std::nullopt;
  };
  for (const auto& [from, to] : skeleton) {
    if (seen(from) && seen(to)) painter.draw_line(*seen(from), *seen(to), 1.5f * painter.line_width(), color);
  }
  for (const Keypoint& keypoint : pose.keypoints) {
    if (keypoint.score >= min_keypoint_score) draw_dot(painter, {keypoint.x, keypoint.y}, color);
  }
}

void draw_hand(const Painter& painter, const std::vector<Landmark>& points, Color color) {
  const auto at = [&](size_t index) { return Point{points[index].x, points[index].y}; };
  draw_path(painter, {at(0), at(5), at(9), at(13), at(17)}, true, color);
  draw_path(painter, {at(0), at(1)}, false, color);
  for (size_t first = 1; first < points.size(); first += 4)
    draw_path(painter, {at(first), at(first + 1), at(first + 2), at(first + 3)}, false, color);
}

}  // namespace

Image draw(const Image& image, const std::vector<Classification>& classes) {
  const Painter painter(image);
  const float max_height = static_cast<float>(painter.canvas().image.size.height) / 2;
  for (int lines = 0; const Classification& found : classes) {
    add_to_legend(painter, lines,
                  caption(found.head.empty() ? found.label : found.head + ": " + found.label, found.score),
                  {32, 32, 32});
    if (static_cast<float>(lines) * painter.label_height() > max_height) break;
  }
  return painter.canvas().image;
}

Image draw(const Image& image, const std::vector<Detection>& detections, std::span<const Counter> counters) {
  const Painter painter(image);
  const auto color_for = [](const Detection& found) { return color_of(found.track != 0 ? found.track : found.id); };
  for (const Detection& found : detections) {
    const Color color = color_for(found);
    if (found.mask)
      for_each_pixel(*found.mask, image.displayed_size(), [&](int x, int y) { painter.blend(x, y, color, 0.5f); });
    const auto [x, y, width, height] = found.box;
    const std::vector<Point> upright{{x, y}, {x + width, y}, {x + width, y + height}, {x, y + height}};
    draw_path(painter, found.corners.empty() ? upright : found.corners, true, color);
    draw_path(painter, found.trail, false, color);
    for (const Keypoint& point : found.keypoints) draw_dot(painter, {point.x, point.y}, color);
  }
  // Draw the labels of the highest scores last, so that they end up on top.
  for (auto found = detections.rbegin(); found != detections.rend(); ++found) {
    painter.draw_label(
        {found->box.x - painter.line_width() / 2, found->box.y - painter.label_height()},
        caption(found->track != 0 ? text("#{} {}", found->track, found->label) : found->label, found->score),
        color_for(*found));
  }
  for (const Counter& counter : counters) {
    constexpr Color yellow{255, 220, 0};
    const auto [entered, left, inside] = counter.total();
    draw_path(painter, counter.points(), !counter.is_line(), yellow);
    painter.draw_label(counter.points()[0],
                       text("in {}, out {}{}", entered, left, counter.is_line() ? "" : text(", inside {}", inside)),
                       yellow);
  }
  return painter.canvas().image;
}

Image draw(const Image& image, const Segmentation& segmentation) {
  const Painter painter(image);
  const auto [width, height] = painter.canvas().image.size;
  if (segmentation.size != image.displayed_size() || std::ssize(segmentation.mask) != int64_t{width} * height) {
    fail(ErrorCategory::invalid_argument, "the mask is {} by {} with {} values, but the image is {} by {}",
         segmentation.size.width, segmentation.size.height, segmentation.mask.size(), width, height);
  }
  std::array<Color, 256> colors{};
  for (int id = 0; id < std::ssize(colors); ++id) colors[id] = color_of(id);
  const uint8_t* id = segmentation.mask.data();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x, ++id) {
      if (*id != 0) painter.blend(x, y, colors[*id], 0.55f);
    }
  }
  for (int lines = 0; const Segment& segment : segmentation.classes) {
    if (segment.id != 0) add_to_legend(painter, lines, segment.label, color_of(segment.id));
  }
  return painter.canvas().image;
}

Image draw(const Image& image, const std::vector<Pose>& poses) {
  const Painter painter(image);
  for (int number = 0; const Pose& pose : poses) draw_pose(painter, pose, color_of(number++));
  return painter.canvas().image;
}

Image draw(const Image& image, const std::vector<Landmarks>& objects) {
  constexpr size_t hand_points = 21;
  constexpr size_t mesh_points = 100;
  const Painter painter(image);
  for (int number = 0; const Landmarks& object : objects) {
    const Color color = color_of(number++);
    if (object.points.size() == hand_points) draw_hand(painter, object.points, color);
    Pose pose;
    for (const Landmark& point : object.points) {
      if (object.points.size() < mesh_points) {
        pose.keypoints.push_back({point.name, point.x, point.y, point.visibility});
      } else {
        painter.draw_line({point.x, point.y}, {point.x, point.y}, painter.line_width(), color);
      }
    }
    draw_pose(painter, pose, color);
  }
  return painter.canvas().image;
}

Image draw(const DepthMap& depth) {
  const auto [width, height] = depth.size;
  if (width < 1 || std::ssize(depth.values) != int64_t{width} * height)
    fail(ErrorCategory::invalid_argument, "the depth map is {} by {}, but has {} values", width, height,
         depth.values.size());
  const media::Canvas canvas(width, height, PixelFormat::rgb);
  for (uint8_t* pixel = canvas.pixels; const float value : depth.values) {
    const float level = (value - depth.low) / (depth.high - depth.low) * 255 + 0.5f;
    pixel = std::fill_n(pixel, 3, level > 0 ? static_cast<uint8_t>(std::min(level, 255.0f)) : 0);
  }
  return canvas.image;
}

Image instance_numbers(Size size, const std::vector<Detection>& detections) {
  const media::Canvas canvas(size.width, size.height, PixelFormat::grey);
  std::fill_n(canvas.pixels, canvas.stride() * size.height, 0);
  for (size_t number = std::min<size_t>(detections.size(), UINT8_MAX); number > 0; --number) {
    if (const std::optional<InstanceMask>& mask = detections[number - 1].mask)
      for_each_pixel(*mask, size, [&](int x, int y) { canvas.row(y)[x] = static_cast<uint8_t>(number); });
  }
  return canvas.image;
}

}  // namespace junco

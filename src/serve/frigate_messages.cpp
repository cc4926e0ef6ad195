#include "serve/frigate_messages.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace junco::serve {
namespace {

using Header = nlohmann::json;
using Row = std::array<float, 6>;

constexpr size_t longest_header = 4096;
constexpr int64_t longest_side = 1 << 14;

std::string header_text(const Header& header) { return header.dump(-1, ' ', true, Header::error_handler_t::replace); }

std::string string_in(const Header& header, const char* name) {
  const auto found = header.find(name);
  return found != header.end() && found->is_string() ? found->get<std::string>() : "";
}

/// Frigate transposes a batch of one picture to NHWC, NCHW, HWNC or HWCN. Only NCHW moves any bytes.
Frame frame_in(const Header& header, std::span<const std::byte> bytes) {
  const std::string type = string_in(header, "dtype");
  require_argument(type == "uint8" || type == "float32", "a frame's dtype must be uint8 or float32, not '{}'", type);
  const Header shape = header.value("shape", Header());
  const auto is_side = [](const Header& side) {
    return side.is_number_unsigned() && side >= 1 && side <= longest_side;
  };
  require_argument(shape.is_array() && shape.size() == 4 && std::ranges::all_of(shape, is_side),
                   "a frame's shape must be four numbers from 1 to {}, as in [1, 320, 320, 3]", longest_side);
  const auto [a, b, c, d] = shape.get<std::array<int, 4>>();
  Frame frame{.bytes = bytes, .is_float = type == "float32"};
  if (a == 1 && d == 3) {
    frame.size = {c, b};
  } else if (a == 1 && b == 3) {
    frame.size = {d, c};
    frame.channels_first = true;
  } else {
    require_argument(c * d == 3, "the shape {} is not that of one picture with three channels", shape.dump());
    frame.size = {b, a};
  }
  const uint64_t expected = uint64_t{3} * frame.size.width * frame.size.height * (frame.is_float ? sizeof(float) : 1);
  require_argument(bytes.size() == expected, "a {} frame of shape {} has {} bytes, but {} came", type, shape.dump(),
                   expected, bytes.size());
  return frame;
}

uint32_t bits_at(std::span<const std::byte> floats, size_t offset) {
  uint32_t bits = 0;
  std::memcpy(&bits, &floats[offset], sizeof bits);
  return bits;
}

}  // namespace

FrigateRequest FrigateRequest::parse(std::span<const std::span<const std::byte>> parts) {
  require_argument(parts.size() == 1 || parts.size() == 2, "a request has one part or two");
  require_argument(parts[0].size() <= longest_header, "the header has more than {} bytes", longest_header);
  const std::string_view json(reinterpret_cast<const char*>(parts[0].data()), parts[0].size());
  const Header header = Header::parse(json, nullptr, false);
  require_argument(header.is_object(), "the header is not a JSON object");
  if (header.contains("model_request")) return {Kind::model_query, string_in(header, "model_name")};
  require_argument(parts.size() == 2, "the header is not followed by a frame or a model");
  if (header.contains("model_data")) return {Kind::model_file, string_in(header, "model_name")};
  return {Kind::frame, "", string_in(header, "model_type"), frame_in(header, parts[1])};
}

std::optional<float> white_of(const Frame& frame) {
  // Floats that are not negative have the order of their bits, and integer comparisons vectorise. The rest, and NaN,
  // come after 255.
  constexpr auto one = std::bit_cast<uint32_t>(1.0f);
  constexpr auto full = std::bit_cast<uint32_t>(255.0f);
  uint32_t is_outside = 0;
  uint32_t is_above_one = 0;
  for (size_t at = 0; at < frame.bytes.size() / sizeof(float); ++at) {
    const uint32_t bits = bits_at(frame.bytes, at * sizeof(float));
    is_outside |= bits > full ? 1 : 0;
    is_above_one |= bits > one ? 1 : 0;
  }
  require_argument(is_outside == 0, "a float32 frame must hold pixels from 0 to 1 or from 0 to 255");
  if (is_above_one != 0) return 255;
  for (size_t at = 0; at < frame.bytes.size(); at += sizeof(float)) {
    if (const uint32_t bits = bits_at(frame.bytes, at); bits != 0 && bits != one) return 1;
  }
  return std::nullopt;
}

Reply reply_to_query(const std::string& model_name, bool is_ready) {
  return {header_text({{"model_available", is_ready}, {"model_loaded", is_ready}, {"model_name", model_name}})};
}

Reply reply_to_file(const std::string& model_name, const std::string& problem) {
  Header header{{"model_saved", problem.empty()}, {"model_loaded", problem.empty()}, {"model_name", model_name}};
  if (!problem.empty()) header["error"] = problem;
  return {header_text(header)};
}

Reply reply_to_frame(const FrigateRequest& request, const Answer& answer, const ModelTraits& traits) {
  // Frigate takes RF-DETR's first class for the background, and counts from the second.
  const int first_id = request.model_type == "rfdetr" && traits.has_queries ? 1 : 0;
  const auto width = static_cast<float>(request.frame.size.width);
  const auto height = static_cast<float>(request.frame.size.height);
  std::array<Row, frigate_rows> rows{};
  size_t count = 0;
  for (const Detection& found : answer.detections) {
    if (count == rows.size() || found.id < first_id) continue;
    const Box& box = found.box;
    rows[count++] = {static_cast<float>(found.id - first_id),
                     found.score,
                     box.y / height,
                     box.x / width,
                     std::min((box.y + box.height) / height, 1.0f),
                     std::min((box.x + box.width) / width, 1.0f)};
  }
  return {text(R"({{"shape":[{},6],"dtype":"float32","model_ms":{:.3f}}})", rows.size(), answer.model_seconds * 1000),
          std::string(reinterpret_cast<const char*>(rows.data()), sizeof rows)};
}

Reply error_reply(const std::string& problem) {
  // Frigate logs a warning for a single part, unless that has the size of the rows. Rows of zeros would pass for a
  // picture of nothing.
  std::string header = header_text({{"error", problem}});
  if (header.size() == frigate_rows * sizeof(Row)) header += ' ';
  return {header};
}

}  // namespace junco::serve

// What tasks and the command read besides the graph. The input for metadata is a message of a .tflite file (1) and of
// the files (2) to append to it as a ZIP archive, each with a name (1) and contents (2).

#include "cli/numpy_files.h"
#include "fuzz/exercise.h"
#include "fuzz/flat_tree.h"
#include "fuzz/target.h"
#include "fuzz/wire_tree.h"
#include "junco/tasks.h"
#include "vision/metadata/labels.h"

namespace junco::fuzz {
namespace {

std::string with_attachments(const Message& parts) {
  constexpr uint32_t zip_polynomial = 0xedb88320;
  std::string file = part_of(parts, 1);
  std::string directory;
  size_t count = 0;
  for (const Entry& part : parts) {
    if (part.number != 2) continue;
    const std::string name = part_of(read_message(part.bytes), 1);
    const std::string contents = part_of(read_message(part.bytes), 2);
    const std::string size = bytes_of(contents.size(), 4);
    // Version 2.0, and no flags, compression or date.
    std::string header = bytes_of(20, 2) + bytes_of(0, 8) + bytes_of(checksum_of(contents, zip_polynomial), 4);
    header.append(size).append(size).append(bytes_of(name.size(), 4));
    directory.append("PK\1\2")
        .append(bytes_of(20, 2))
        .append(header)
        .append(10, '\0')
        .append(bytes_of(file.size(), 4))
        .append(name);
    file.append("PK\3\4").append(header).append(name).append(contents);
    ++count;
  }
  return file + directory + "PK\5\6" + bytes_of(0, 4) + bytes_of(count, 2) + bytes_of(count, 2) +
         bytes_of(directory.size(), 4) + bytes_of(file.size(), 4) + bytes_of(0, 2);
}

template <typename Task>
bool runs_as(const Model& model) try {
  static const std::vector<uint8_t> pixels(size_t{12} * 8 * 3, 100);
  Task task(model, {.device = "cpu"});
  task.run(Image::view(pixels, PixelFormat::rgb, {12, 8}));
  return true;
} catch (const Error&) {
  return false;
}

void run_metadata(const std::string& input) {
  const std::string file = with_attachments(read_message(input));
  const Model model = Model::load(std::as_bytes(std::span(file)), "input.tflite", {.limits = tight_limits});
  if (model.subgraph_count() > 1) return;  // It may loop for ever.
  describe_task(model, {.device = "cpu"});
  for (const auto runs : {runs_as<Classifier>, runs_as<Detector>, runs_as<Segmenter>, runs_as<PoseEstimator>,
                          runs_as<DepthEstimator>, runs_as<ImageToImage>, runs_as<Embedder>})
    runs(model);
  add_metadata(model, {.device = "cpu", .mean = {1}});
}

std::string change_text(const std::string& input, const std::string& donor, Choices& choices) {
  std::string changed = input;
  choices.change_bytes(changed, donor);
  return changed;
}

/// Changes the table of metadata in `bytes`, or MediaPipe's inside it.
void change_tables(std::string& bytes, std::string_view root, Choices& choices) {
  static const FlatSchema schema("metadata");
  std::optional<Table> table = schema.read(bytes, root);
  if (!table || choices.one_in(20)) return choices.change_bytes(bytes, {});
  std::string* inner = nullptr;
  if (root == "ModelMetadata") {
    for (Table& graph : (*table)["subgraph_metadata"].tables) {
      for (Table& custom : graph["custom_metadata"].tables) inner = &custom["data"].bytes;
    }
  }
  if (inner != nullptr && choices.one_in(2)) {
    change_tables(*inner, "ObjectDetectorOptions", choices);
  } else {
    schema.change(*table, *table, choices);
  }
  bytes = schema.write(*table);
}

/// The buffer that a model's first entry of metadata names, or null.
std::string* metadata_of(std::optional<Table>& model) {
  if (!model || (*model)["metadata"].tables.empty()) return nullptr;
  const auto index = static_cast<size_t>((*model)["metadata"].tables[0]["buffer"].integer());
  std::vector<Table>& buffers = (*model)["buffers"].tables;
  return index < buffers.size() ? &buffers[index]["data"].bytes : nullptr;
}

std::string change_metadata(const std::string& input, const std::string& donor, Choices& choices) {
  static const FlatSchema schema("tflite");
  Message parts = read_message(input);
  const Message others = read_message(donor);
  if (parts.empty() || others.empty()) return donor;
  Entry& part = choices.among(parts);
  if (choices.one_in(10)) {
    parts.insert(parts.begin(), choices.among(others));
  } else if (part.number == 2) {
    Message attachment = read_message(part.bytes);
    if (!attachment.empty()) choices.change_bytes(attachment.back().bytes, others.back().bytes);
    part.bytes = write_message(attachment);
  } else if (std::optional<Table> model = schema.read(part.bytes, "Model");
             metadata_of(model) != nullptr && !choices.one_in(3)) {
    change_tables(*metadata_of(model), "ModelMetadata", choices);
    part.bytes = schema.write(*model);
  } else {
    part.bytes = tflite_target().change(part.bytes, part_of(others, 1), choices);
  }
  return write_message(parts);
}

void run_labels(const std::string& input) {
  using Kind = vision::Classes::Kind;
  const vision::LabelFile file = vision::parse_labels(input, "labels.txt");
  Choices choices(input.size());
  const auto count = static_cast<int64_t>(choices.one_in(2) ? file.size() + choices.below(2) : choices.below(100));
  static constexpr std::array kinds{Kind::plain, Kind::yolo, Kind::segments, Kind::ssd};
  vision::Labels labels(file, {count, choices.among(kinds)});
  labels.filter({labels[0]}, {labels[static_cast<int>(choices.below(count))]});
}

void run_array(const std::string& input) { cli::read_npy(write_temporary("input.npy", input)); }

/// The header keeps its stated length, so that a change to it does not move the elements.
std::string change_array(const std::string& input, const std::string& donor, Choices& choices) {
  constexpr size_t start = 10;
  if (input.size() < start || choices.one_in(4)) return change_text(input, donor, choices);
  const std::string header = input.substr(start, static_cast<uint16_t>(integer_at(input, 2, 4)));
  std::string changed = change_text(header.substr(0, header.find('}')), donor.substr(0, 80), choices) + '}';
  changed.resize(header.size(), ' ');
  return std::string(input).replace(start, header.size(), changed);
}

}  // namespace

std::vector<Target> task_targets() {
  return {{"metadata", run_metadata, change_metadata},
          {"labels", run_labels, change_text},
          {"npy", run_array, change_array}};
}

}  // namespace junco::fuzz

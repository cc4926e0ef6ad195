#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "junco/convert.h"
#include "junco/custom_op.h"
#include "junco/export.h"
#include "junco/limits.h"
#include "junco/tensor.h"

namespace junco {

struct ModelData;
struct NodeResolver;

/// A named entry point of a model, with names of its own for the inputs and outputs.
struct Signature {
  std::string key;
  std::map<std::string, int> inputs;  ///< From name to `TensorInfo::index`.
  std::map<std::string, int> outputs;
  size_t subgraph = 0;  ///< The index of the subgraph that it runs.
};

/// An op as the file stores it. Operands are `TensorInfo::index`es, with -1 for an omitted optional input.
struct NodeInfo {
  std::string op;  ///< The file format's name for it.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// One of the file's graphs. Each has its own tensor indices.
struct SubgraphInfo {
  std::vector<TensorInfo> tensors;  ///< As the file declares them.
  std::vector<NodeInfo> nodes;      ///< In execution order.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// An op that Junco can load and run.
struct SupportedOp {
  std::string format;     ///< "tflite", "onnx", or "tensorflow" for SavedModels, frozen graphs and Flex ops.
  std::string family;     ///< As in "Layers".
  std::string name;       ///< The format's name for it, as in "CONV_2D".
  bool writable = false;  ///< Whether `Model::to_tflite` may also write it.
};

/// The ops of all formats.
JUNCO_API std::vector<SupportedOp> supported_ops();

/// A .tflite file ignores `tags`, `outputs` and `shapes`.
struct LoadOptions {
  std::vector<std::string> tags = {};        ///< Selects a SavedModel's MetaGraph; by default "serve".
  std::vector<std::string> outputs = {};     ///< Nodes of the graph, or some of a signature's outputs.
  std::map<std::string, Shape> shapes = {};  ///< By the input's name.
  ModelLimits limits = {};
  CustomOps custom_ops = {};         ///< Added to Junco's own custom ops, replacing any of the same name.
  std::string metadata_yaml = {};    ///< The text of Ultralytics' metadata.yaml, instead of a file beside the model.
  NodeResolver* resolver = nullptr;  ///< Internal: how the C library puts a program's kernels in the graph.
};

/// A loaded model. It never changes, copies are cheap, and any number of threads and engines may share it.
///
/// Functions that take a `signature` key describe the model's main graph when it is empty.
class JUNCO_API Model {
 public:
  /// Takes a .tflite or ONNX file, a SavedModel, a frozen graph, or a folder or an archive that holds one of those.
  /// If a file is rewritten afterwards, existing engines are not affected. Anything that has to read it again, such
  /// as a resize, `constant` or `data`, then throws.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// Finds the one model among `paths`.
  static Model load(const std::vector<std::filesystem::path>& paths, const LoadOptions& options = {});

  /// Copies the bytes of a .tflite or ONNX file, or a frozen graph. `path` is only a label, for `path()` and errors.
  static Model load(std::span<const std::byte> bytes, const std::filesystem::path& path = {},
                    const LoadOptions& options = {});

  const std::filesystem::path& path() const;
  const ModelLimits& limits() const;

  /// The absolute paths of the files that it was loaded from, starting with the model file or its archive. Empty if
  /// it was loaded from bytes.
  const std::vector<std::filesystem::path>& files() const;

  /// The bytes of the model file. From the first call on they stay in memory, for as long as the model lives.
  std::span<const std::byte> data() const;
  size_t file_size() const;

  /// "tflite", "onnx", "saved_model" or "graph_def".
  std::string_view format() const;
  const std::string& description() const;
  const std::vector<Signature>& signatures() const;

  /// The release of TensorFlow that wrote a SavedModel; for a frozen graph, as in "GraphDef 27"; else empty.
  const std::string& tensorflow_version() const;

  /// A SavedModel's auxiliary files, as in "assets/words.txt".
  const std::vector<std::string>& assets() const;

  /// As the file declares them; an engine's tensors have the shapes that it really computes.
  std::vector<TensorInfo> inputs(std::string_view signature = {}) const;
  std::vector<TensorInfo> outputs(std::string_view signature = {}) const;
  std::vector<TensorInfo> tensors(std::string_view signature = {}) const;

  /// The main graph is the first. The others are run by signatures, or by ops such as WHILE.
  size_t subgraph_count() const;
  const SubgraphInfo& subgraph(size_t index) const;

  /// The symbols that an ONNX file gives the axes of an input or output, as in "batch", with "" for an axis that has
  /// none. Nothing if the file does not give the tensor's rank, or is of another format.
  std::optional<std::vector<std::string>> axis_names(int index) const;

  /// A copy of tensor `index` if the file holds its contents, else nothing.
  std::optional<Tensor> constant(int index, size_t subgraph = 0) const;

  /// The file's named metadata buffers, such as "TFLITE_METADATA". The bytes live as long as the model.
  const std::map<std::string, std::span<const std::byte>>& metadata() const;

  /// A ZIP archive of its associated files: those appended to a .tflite file, a SavedModel's assets of up to
  /// 1 MiB, and `metadata_yaml`. Empty if there are none.
  std::vector<uint8_t> attachments() const;

  /// The text of the metadata.yaml that Ultralytics' exporter wrote beside it, if it matches the model's image size.
  const std::string& metadata_yaml() const;

  /// In execution order.
  const std::vector<NodeInfo>& nodes(std::string_view signature = {}) const;

  /// How often each op occurs, by the file format's name for it.
  std::map<std::string, int> op_counts(std::string_view signature = {}) const;

  /// The unsupported ops in the graph and in the subgraphs that it calls. An engine can be built only without any.
  std::vector<std::string> unsupported_ops(std::string_view signature = {}) const;

  /// Whether a run can affect later ones: through recurrent state, variables, tables, random numbers or a custom op.
  bool is_stateful(std::string_view signature = {}) const;

  /// The graph as imported, a line for each node.
  std::string graph_text(std::string_view signature = {}) const;

  /// The model as a standard .tflite file for fixed input shapes, with its metadata and attachments.
  /// `write_file` saves it.
  std::vector<uint8_t> to_tflite(const ConvertOptions& options = {}) const;

  /// A .tflite file with these metadata buffers and associated files, which replace any of the same names. Its graphs
  /// and weights are kept byte for byte. A model of another format is converted first.
  std::vector<uint8_t> with_metadata(const std::map<std::string, std::string>& buffers,
                                     const std::map<std::string, std::string>& files) const;

  /// Whether they are copies of one loaded model.
  friend bool operator==(const Model&, const Model&) = default;

 private:
  friend class Engine;
  friend struct Stem;
  explicit Model(std::shared_ptr<const ModelData> data) : data_(std::move(data)) {}

  std::shared_ptr<const ModelData> data_;
};

}  // namespace junco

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

#include "junco/export.h"
#include "junco/tensor.h"

namespace junco {

struct ModelData;

/// A named entry point of a model, with names of its own for the inputs and outputs.
struct Signature {
  std::string key;
  std::map<std::string, int> inputs;  ///< From name to `TensorInfo::index`.
  std::map<std::string, int> outputs;
};

/// An op as the file has it. Operands are `TensorInfo::index`es, with -1 for an input that is left out.
struct NodeInfo {
  std::string op;  ///< The file format's name for it.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// A loaded model. It never changes, copies are cheap, and any number of threads and engines may share it.
///
/// Functions that take a `signature` key describe the model's main graph when it is empty.
class JUNCO_API Model {
 public:
  /// Maps the file into memory. It must not be rewritten in place while the model or its engines live.
  static Model load(const std::filesystem::path& path);

  /// Copies the bytes. `path` is only a label, for `path()` and for errors.
  static Model load(std::span<const std::byte> bytes, const std::filesystem::path& path = {});

  const std::filesystem::path& path() const;
  std::span<const std::byte> data() const;
  std::string_view format() const;
  const std::string& description() const;
  const std::vector<Signature>& signatures() const;

  /// As the file declares them; an engine's tensors have the shapes that it really computes.
  std::vector<TensorInfo> inputs(std::string_view signature = {}) const;
  std::vector<TensorInfo> outputs(std::string_view signature = {}) const;
  std::vector<TensorInfo> tensors(std::string_view signature = {}) const;

  /// A copy of the main graph's tensor `index` if the file holds its contents, else nothing.
  std::optional<Tensor> constant(int index) const;

  /// The file's named metadata buffers, such as "TFLITE_METADATA". The bytes live as long as the model.
  const std::map<std::string, std::span<const std::byte>>& metadata() const;

  /// In running order.
  const std::vector<NodeInfo>& nodes(std::string_view signature = {}) const;

  /// How often each op occurs, by the file format's name for it.
  std::map<std::string, int> op_counts(std::string_view signature = {}) const;

  /// The ops that keep an engine from being built.
  std::vector<std::string> unsupported_ops(std::string_view signature = {}) const;

  /// The graph as imported, a line for each node.
  std::string graph_text(std::string_view signature = {}) const;

 private:
  friend class Engine;
  explicit Model(std::shared_ptr<const ModelData> data) : data_(std::move(data)) {}

  std::shared_ptr<const ModelData> data_;
};

}  // namespace junco

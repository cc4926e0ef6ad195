#include <cstring>
#include <deque>
#include <unordered_map>

#include "graph/traits.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/table_lookup.h"
#include "ops/lowering.h"
#include "passes/passes.h"

namespace junco {
namespace {

constexpr int64_t table_size = std::tuple_size_v<TableLookup::Table>;

/// A value's result for each of the 256 possible elements of the 8-bit tensor `source`.
struct Samples {
  ValueId source = no_value;
  Buffer<std::byte> elements;
};

Buffer<std::byte> every_byte() {
  Buffer<std::byte> bytes(table_size);
  for (int i = 0; i < table_size; ++i) bytes[i] = static_cast<std::byte>(i);
  return bytes;
}

class TableBuilder {
 public:
  bool operator()(const Node& node, Editor& editor) {
    const Samples* samples = sample(node, editor);
    if (samples == nullptr || !editor[node.output()].type.is_byte()) return false;
    TableLookup::Table table;
    std::memcpy(table.data(), samples->elements.data(), table_size);
    if (editor[samples->source].dtype() == editor[node.output()].dtype() &&
        std::memcmp(table.data(), identity_.data(), table_size) == 0) {
      return replace_with_reshape(node, editor, samples->source);
    }
    return replace_with(node, editor, TableLookup(table), {samples->source});
  }

 private:
  /// Runs the node's reference kernel on its inputs' samples, if they all go back to one tensor.
  const Samples* sample(const Node& node, const Editor& editor) {
    // Integer division is left alone: it would fail on a zero that the real data may never hold.
    const bool elementwise =
        node.as<UnaryElementwise>() != nullptr ||
        (node.as<Binary>() != nullptr && node.as<Binary>()->is_real_on(editor[node.inputs[0]].type));
    if (!elementwise || editor[node.output()].type.quantization.per_axis()) return nullptr;
    ValueId source = no_value;
    std::deque<Value> values;
    std::vector<TensorRef> inputs;
    for (const ValueId id : node.inputs) {
      if (id == no_value || editor[id].type.quantization.per_axis() || editor[id].is_state) return nullptr;
      if (editor[id].constant) {
        if (editor[id].shape.elements() != 1) return nullptr;
        inputs.push_back(constant_ref(values.emplace_back(Value{editor[id].type, {}, editor[id].constant})));
        continue;
      }
      if (editor[id].type.is_byte()) known_.try_emplace(id, Samples{id, identity_});
      const auto found = known_.find(id);
      if (found == known_.end() || (source != no_value && found->second.source != source)) return nullptr;
      source = found->second.source;
      inputs.push_back({&values.emplace_back(Value{editor[id].type, {table_size}}), found->second.elements.data()});
    }
    if (source == no_value || editor[source].shape != editor[node.output()].shape) return nullptr;
    const Value result{editor[node.output()].type, {table_size}};
    const Samples& samples = known_[node.output()] = {source, Buffer<std::byte>(result.byte_size())};
    const TensorRef output{&result, samples.elements.data()};
    const Scratch::Frame frame(scratch_);
    node.as<Primitive>()->run({inputs, {&output, 1}, scratch_});
    return &samples;
  }

  Buffer<std::byte> identity_ = every_byte();
  std::unordered_map<ValueId, Samples> known_;
  Scratch scratch_;
};

}  // namespace

void fuse_lookup_tables(Graph& graph) {
  TableBuilder builder;
  Editor::rewrite(graph, std::ref(builder));
}

}  // namespace junco

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <climits>

#include "base/fail.h"
#include "base/resource_budget.h"
#include "tensorflow_files/readers.h"

namespace junco::tensorflow {
namespace {

namespace protobuf = google::protobuf;

struct FirstError final : protobuf::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string& cause) override {
    if (message.empty()) message = text("line {}: {}", line + 1, cause);
  }

  std::string message;
};

/// A message that is parsed into an arena, so that its many small parts are freed at once.
template <typename Message>
struct Parsed {
  Parsed(std::span<const std::byte> bytes, bool is_text) { parse(bytes, is_text, *message); }

  protobuf::Arena arena;
  Message* message = protobuf::Arena::CreateMessage<Message>(&arena);
};

Attribute list_from(const pb::Attribute::List& list) {
  Attribute attribute{
      {list.i().begin(), list.i().end()}, {list.f().begin(), list.f().end()}, {list.s().begin(), list.s().end()}};
  for (const bool flag : list.b()) attribute.integers.push_back(flag);
  for (const auto& callee : list.func()) attribute.strings.push_back(callee.name());
  for (const int type : list.type()) attribute.types.push_back(dtype_from(type));
  for (const pb::Shape& shape : list.shape()) attribute.shapes.push_back(shape_from(shape));
  for (const pb::Tensor& tensor : list.tensor()) attribute.tensors.push_back(constant_from(tensor));
  return attribute;
}

Attribute attribute_from(const pb::Attribute& stored) {
  require_support(stored.value_case() != pb::Attribute::kPlaceholder,
                  "attributes that a function's caller supplies are not supported");
  switch (stored.value_case()) {
    case pb::Attribute::kI: return {.integers = {stored.i()}};
    case pb::Attribute::kB: return {.integers = {stored.b()}};
    case pb::Attribute::kF: return {.floats = {stored.f()}};
    case pb::Attribute::kS: return {.strings = {stored.s()}};
    case pb::Attribute::kFunc: return {.strings = {stored.func().name()}};
    case pb::Attribute::kType: return {.types = {dtype_from(stored.type())}};
    case pb::Attribute::kShape: return {.shapes = {shape_from(stored.shape())}};
    case pb::Attribute::kTensor: return {.tensors = {constant_from(stored.tensor())}};
    default: return list_from(stored.list());
  }
}

NodeDef node_from(const pb::Node& stored) {
  NodeDef node{stored.name(), stored.op(), {stored.input().begin(), stored.input().end()}};
  for (const pb::Node::Entry& entry : stored.attr()) {
    node.attributes[entry.key()] =
        with_context([&] { return text("node '{}'", node.name); }, [&] { return attribute_from(entry.value()); });
  }
  return node;
}

FunctionDef function_from(const pb::Function& stored) {
  FunctionDef function;
  std::map<std::string, std::string> returned;
  for (const pb::Function::Entry& entry : stored.ret()) returned[entry.key()] = entry.value();
  for (const auto& argument : stored.signature().input_arg()) function.arguments.push_back({argument.name()});
  for (const auto& result : stored.signature().output_arg()) {
    const std::string& tensor = returned[result.name()];
    ResourceBudget::spend(static_cast<double>(tensor.size()));  // Any number of results may have one name.
    function.results.push_back({result.name(), tensor});
  }
  for (const pb::Node& node : stored.node_def()) function.nodes.push_back(node_from(node));
  for (const pb::Function::Entry& entry : stored.control_ret()) function.control_outputs.push_back(entry.value());
  return function;
}

GraphDef graph_from(const pb::Graph& stored) {
  GraphDef graph{.producer = stored.versions().producer()};
  for (const pb::Node& node : stored.node()) graph.nodes.push_back(node_from(node));
  for (const pb::Function& function : stored.library().function())
    graph.functions[function.signature().name()] = function_from(function);
  return graph;
}

/// The key for natural sorting, in which each run of digits compares as one number.
std::string sorting_key(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const size_t length = std::min(name.find_first_not_of("0123456789"), name.size());
    const std::string_view digits = name.substr(0, length).substr(std::min(name.find_first_not_of('0'), length));
    // The longer of two numbers is the larger.
    key += length == 0 ? std::string(1, name[0]) : text("{:010}{}", digits.size(), digits);
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return key;
}

std::vector<TensorSpec> specs_from(const protobuf::RepeatedPtrField<pb::Signature::Entry>& entries) {
  std::map<std::pair<std::string, std::string>, const pb::Signature::Port*> sorted;
  for (const pb::Signature::Entry& entry : entries) sorted[{sorting_key(entry.key()), entry.key()}] = &entry.value();
  std::vector<TensorSpec> specs;
  specs.reserve(sorted.size());
  for (const auto& [key, spec] : sorted) {
    specs.push_back({key.second, spec->name(), dtype_from(spec->dtype()),
                     spec->has_tensor_shape() ? shape_from(spec->tensor_shape()) : std::nullopt});
  }
  return specs;
}

/// Lists the tensors of a nested structure in `tf.nest.flatten`'s order, which sorts a dictionary by its keys.
void list_tensors(const pb::Structure& value, const std::string& key, std::vector<TensorSpec>& specs,
                  bool& has_true_argument) {
  has_true_argument |= value.bool_value();
  if (value.has_tensor_spec_value()) {
    const pb::Structure::Spec& spec = value.tensor_spec_value();
    specs.push_back({key.empty() ? spec.name() : key, {}, dtype_from(spec.dtype()), shape_from(spec.shape())});
  }
  for (const pb::Structure& item : (value.has_list_value() ? value.list_value() : value.tuple_value()).values())
    list_tensors(item, "", specs, has_true_argument);
  for (const auto& field : value.named_tuple_value().values())
    list_tensors(field.value(), field.key(), specs, has_true_argument);
  std::map<std::string, const pb::Structure*> sorted;
  for (const auto& field : value.dict_value().fields()) sorted[field.key()] = &field.value();
  for (const auto& [name, item] : sorted) list_tensors(*item, name, specs, has_true_argument);
}

void read_objects(const pb::Objects& stored, MetaGraph& meta) {
  for (const pb::Objects::Object& source : stored.nodes()) {
    SavedObject& object = meta.objects.emplace_back();
    for (const pb::Objects::Child& child : source.children()) object.children[child.local_name()] = child.node_id();
    object.functions.assign(source.function().concrete_functions().begin(),
                            source.function().concrete_functions().end());
    if (source.has_bare_concrete_function())
      object.functions = {source.bare_concrete_function().concrete_function_name()};
    object.constant = source.constant().operation();
  }
  for (const pb::Objects::Entry& entry : stored.concrete_functions()) {
    ConcreteFunction& concrete = meta.concrete_functions[entry.key()];
    concrete.captures.assign(entry.value().bound_inputs().begin(), entry.value().bound_inputs().end());
    list_tensors(entry.value().canonicalized_input_signature(), "", concrete.arguments, concrete.has_true_argument);
    bool unused = false;
    list_tensors(entry.value().output_signature(), "", concrete.results, unused);
  }
}

void read_init_op_and_assets(const pb::MetaGraph& stored, MetaGraph& meta) {
  const auto add = [&](const pb::Asset& asset) { meta.assets[asset.tensor_info().name()] = asset.filename(); };
  for (const pb::Collection::Entry& entry : stored.collection_def()) {
    if (entry.key() == "saved_model_main_op" || (entry.key() == "legacy_init_op" && meta.init_op.empty())) {
      for (const std::string& name : entry.value().node_list().value()) meta.init_op = name;
    } else if (entry.key() == "saved_model_assets") {
      for (const pb::Collection::Packed& packed : entry.value().any_list().value())
        add(*Parsed<pb::Asset>(std::as_bytes(std::span(packed.value())), false).message);
    }
  }
  std::ranges::for_each(stored.asset_file_def(), add);
  if (const auto init = meta.signatures.find("__saved_model_init_op"); init != meta.signatures.end()) {
    for (const TensorSpec& output : init->second.outputs) meta.init_op = output.tensor;
  }
}

}  // namespace

void parse(std::span<const std::byte> bytes, bool is_text, protobuf::Message& message) {
  require(bytes.size() <= INT_MAX, "it is larger than the 2 GiB that the format allows");
  protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()));
  if (!is_text) {
    require(message.ParseFromZeroCopyStream(&stream), "the file is truncated or damaged: its {} bytes do not parse",
            bytes.size());
    return;
  }
  constexpr int max_nesting = 100;
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(max_nesting);
  parser.RecordErrorsTo(&error);
  const bool is_parsed = parser.Parse(&stream, &message);
  require(is_parsed, "the file is truncated or damaged: {}", error.message);
}

GraphDef read_graph(std::span<const std::byte> bytes, bool is_text) {
  return graph_from(*Parsed<pb::Graph>(bytes, is_text).message);
}

NodeDef read_node(std::span<const std::byte> bytes) { return node_from(*Parsed<pb::Node>(bytes, false).message); }

std::vector<MetaGraph> read_saved_model(std::span<const std::byte> bytes, bool is_text) {
  const Parsed<pb::SavedModel> parsed(bytes, is_text);
  std::vector<MetaGraph> metas;
  for (const pb::MetaGraph& stored : parsed.message->meta_graphs()) {
    MetaGraph& meta = metas.emplace_back();
    meta.tags.assign(stored.meta_info_def().tags().begin(), stored.meta_info_def().tags().end());
    meta.version = stored.meta_info_def().tensorflow_version();
    meta.graph = graph_from(stored.graph_def());
    meta.restore_op = stored.saver_def().restore_op_name();
    for (const pb::MetaGraph::Entry& entry : stored.signature_def())
      meta.signatures[entry.key()] = {specs_from(entry.value().inputs()), specs_from(entry.value().outputs())};
    read_init_op_and_assets(stored, meta);
    read_objects(stored.object_graph_def(), meta);
  }
  return metas;
}

}  // namespace junco::tensorflow

// The host for delegates, on test doubles of a plug-in and of libedgetpu.

#include "junco/delegate.h"

#include <flatbuffers/flexbuffers.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>
#include <thread>

#include "backends/delegate/abi.h"
#include "backends/delegate/edgetpu.h"
#include "base/fail.h"
#include "formats/tflite/operators.h"
#include "junco/engine.h"
#include "support/expect_error.h"

namespace junco {
namespace {

namespace fb = tflite::fb;
using tflite::Code;
using Floats = std::vector<float>;
using Indices = std::vector<int32_t>;
using Bytes = std::vector<uint8_t>;
using Placement = std::map<std::string, int>;

/// Writes a .tflite file whose tensors are all rows of four floats.
class File {
 public:
  int tensor(const std::string& name = "", bool is_variable = false, uint32_t buffer = 0) {
    const Indices shape{1, 4};
    tensors_.push_back(
        fb::CreateTensorDirect(builder_, &shape, fb::TensorType::FLOAT32, buffer, name.c_str(), 0, is_variable));
    return static_cast<int>(tensors_.size()) - 1;
  }

  int input(const std::string& name = "") { return inputs_.emplace_back(tensor(name)); }

  int constant(const Floats& values) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
    buffers_.push_back(fb::CreateBuffer(builder_, builder_.CreateVector(bytes, values.size() * sizeof(float))));
    return tensor("", false, buffers_.size() - 1);
  }

  int op(Code code, const Indices& inputs, const std::string& name = "") {
    return add(code, nullptr, inputs, {tensor(name)});
  }

  int custom(const char* name, const Indices& inputs, const Indices& outputs, const Bytes& options = {}) {
    return add(Code::CUSTOM, name, inputs, outputs, options);
  }

  Bytes bytes(const Indices& outputs) {
    const std::vector graphs{fb::CreateSubGraphDirect(builder_, &tensors_, &inputs_, &outputs, &ops_)};
    fb::FinishModelBuffer(builder_, fb::CreateModelDirect(builder_, 3, &codes_, &graphs, nullptr, &buffers_));
    return {builder_.GetBufferPointer(), builder_.GetBufferPointer() + builder_.GetSize()};
  }

  Model model(const Indices& outputs) { return Model::load(std::as_bytes(std::span<const uint8_t>(bytes(outputs)))); }

 private:
  int add(Code code, const char* name, const Indices& inputs, const Indices& outputs, const Bytes& options = {}) {
    ops_.push_back(
        fb::CreateOperatorDirect(builder_, codes_.size(), &inputs, &outputs, fb::BuiltinOptions::NONE, 0, &options));
    codes_.push_back(fb::CreateOperatorCodeDirect(builder_, 0, name, 1, code));
    return outputs[0];
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<flatbuffers::Offset<fb::Buffer>> buffers_{fb::CreateBuffer(builder_)};
  std::vector<flatbuffers::Offset<fb::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<fb::Operator>> ops_;
  std::vector<flatbuffers::Offset<fb::OperatorCode>> codes_;
  Indices inputs_;
};

Delegate load_double(const std::map<std::string, std::string>& options) {
  return Delegate::load(JUNCO_DOUBLES "/libdelegate_double.so", options);
}

Floats floats_of(const Tensor& tensor) { return {tensor.as<float>().begin(), tensor.as<float>().end()}; }

/// The first output, when each input counts up from ten times its position plus one.
Floats result_of(Engine& engine) {
  for (float first = 1; const Tensor& input : engine.inputs()) {
    std::iota(input.as<float>().begin(), input.as<float>().end(), std::exchange(first, first + 10));
  }
  engine.run();
  return floats_of(engine.output(0));
}

/// -(2x * x) + x, whose tensors are numbered from 0 in that order.
Model polynomial() {
  File file;
  const int x = file.input();
  const int square = file.op(Code::MUL, {file.op(Code::ADD, {x, x}), x});
  return file.model({file.op(Code::ADD, {file.op(Code::NEG, {square}), x})});
}

const Floats polynomial_result{-1, -6, -15, -28};

TEST(Delegates, TakeSomeOpsAndLeaveTheRest) {
  for (const char* habit : {"none", "remembers", "on the device", "dynamic"}) {
    Engine engine(polynomial(), {.delegates = {load_double({{"takes", "ADD MUL"}, {"habit", habit}})}});
    EXPECT_EQ(engine.placement(), (Placement{{"cpu", 1}, {"delegate", 3}}));
    for (int run = 0; run < 2; ++run) EXPECT_EQ(result_of(engine), polynomial_result) << habit;
  }
}

TEST(Delegates, ChooseAmongPreviewedPartitions) {
  Engine engine(polynomial(), {.delegates = {load_double({{"takes", "ADD MUL"}, {"largest", ""}})}});
  EXPECT_EQ(engine.placement().at("delegate"), 2);
  EXPECT_EQ(result_of(engine), polynomial_result);
}

TEST(Delegates, TakeTurns) {
  File file;
  const int x = file.input();
  const int y = file.op(Code::ADD, {file.op(Code::MUL, {file.op(Code::ADD, {x, x}), x}), x});
  // The second asks for the first one's kernel too.
  Engine engine(file.model({y}), {.delegates = {load_double({{"takes", "MUL"}}), load_double({{"takes", "all"}})}});
  EXPECT_EQ(engine.placement().at("delegate"), 3);
  EXPECT_EQ(result_of(engine), (Floats{3, 10, 21, 36}));
}

TEST(Delegates, WriteKeptTensors) {
  Engine engine(polynomial(), {.keep = {1}, .delegates = {load_double({{"takes", "ADD MUL"}})}});
  EXPECT_EQ(result_of(engine), polynomial_result);
  EXPECT_EQ(floats_of(engine.tensor(1)), (Floats{2, 4, 6, 8}));
}

TEST(Delegates, AreNotOfferedWhatNothingReads) {
  File file;
  const int x = file.input();
  file.op(Code::MUL, {x, x});
  const Engine engine(file.model({file.op(Code::ADD, {x, x})}), {.delegates = {load_double({{"takes", "all"}})}});
  EXPECT_EQ(engine.placement(), (Placement{{"cpu", 0}, {"delegate", 1}}));
}

TEST(Delegates, AreAppliedAgainAfterAResize) {
  Engine engine(polynomial(), {.delegates = {load_double({{"takes", "ADD MUL"}, {"habit", "remembers"}})}});
  engine.resize_input(0, {2, 3});
  EXPECT_EQ(engine.placement().at("delegate"), 3);
  EXPECT_EQ(engine.tensor_infos()[1].shape, (Shape{2, 3}));
  EXPECT_EQ(result_of(engine), (Floats{-1, -6, -15, -28, -45, -66}));
}

TEST(Delegates, GetConstantsThatCanBeReadPastTheirEnd) {
  File file;
  const int last_in_file = file.constant({1, 2, 3, 4});
  const int sum = file.op(Code::ADD, {file.input(), last_in_file});
  const int product = file.op(Code::MUL, {sum, file.op(Code::NEG, {last_in_file})});
  Engine engine(file.model({product}), {.delegates = {load_double({{"takes", "ADD MUL"}})}});
  EXPECT_EQ(engine.placement(), (Placement{{"cpu", 0}, {"delegate", 2}}));
  EXPECT_EQ(result_of(engine), (Floats{-2, -8, -18, -32}));
}

TEST(Delegates, KeepStateUntilItIsReset) {
  File file;
  const int state = file.tensor("state", true);
  const int sum = file.custom("Accumulate", {file.input(), state}, {file.tensor()});
  Engine engine(file.model({file.op(Code::NEG, {sum})}), {.delegates = {load_double({{"takes", "Accumulate"}})}});
  result_of(engine);
  EXPECT_EQ(result_of(engine), (Floats{-2, -4, -6, -8}));
  EXPECT_EQ(floats_of(engine.tensor(state)), (Floats{2, 4, 6, 8}));
  engine.reset_state();
  EXPECT_EQ(result_of(engine), (Floats{-1, -2, -3, -4}));
}

TEST(Delegates, AreSharedByThreads) {
  const Model model = polynomial();
  const Delegate shared = load_double({{"takes", "ADD MUL"}});
  const auto work = [&] {
    for (int round = 0; round < 10; ++round) {
      Engine engine(model, {.delegates = {shared}});
      EXPECT_EQ(result_of(engine), polynomial_result);
    }
  };
  const std::jthread other(work);
  work();
}

TEST(Delegates, FailWithWhatTheyReport) {
  const auto engine_with = [](const char* fault) {
    return Engine(polynomial(), {.delegates = {load_double({{"takes", "ADD"}, {"fails", fault}})}});
  };
  expect_error(ErrorCategory::io, "absent.so", [] { Delegate::load("absent.so"); });
  expect_error(ErrorCategory::unsupported, "is not a delegate plug-in", [] { Delegate::load("libm.so.6"); });
  expect_error(ErrorCategory::unsupported, "opaque interface", [&] { engine_with("opaque"); });
  expect_error(ErrorCategory::invalid_argument, "told to fail at create", [&] { engine_with("create"); });
  expect_error(ErrorCategory::runtime, "told to fail at take (42)", [&] { engine_with("take"); });
  expect_error(ErrorCategory::runtime, "told to fail at init", [&] { engine_with("init"); });
  expect_error(ErrorCategory::runtime, "but it should be [1, 4]", [&] { engine_with("wrong size"); });
  for (const char* fault : {"run", "throws"}) {
    Engine engine = engine_with(fault);
    expect_error(ErrorCategory::runtime, "failed to run: the double was told", [&] { engine.run(); });
    EXPECT_EQ(result_of(engine), polynomial_result);
  }
}

TEST(Delegates, AreToldOfTheirMistakes) {
  TfLiteDelegate own{.prepare = [](TfLiteContext* context, TfLiteDelegate* self) {
    TfLiteNode* node = nullptr;
    TfLiteRegistration* registration = nullptr;
    TfLiteTensor stray{};
    const auto array = [](int number) { return tflite::c_array_of<int>(std::array{number}); };
    const std::unique_ptr<TfLiteIntArray, void (*)(void*)> first(array(0), std::free), absent(array(99), std::free);
    const TfLiteRegistration runs{.invoke = [](TfLiteContext*, TfLiteNode*) { return TfLiteStatus::ok; }};
    for (const TfLiteStatus status :
         {context->get_node_and_registration(context, -1, &node, &registration),
          context->get_execution_plan(context, nullptr), context->add_tensors(context, -1, nullptr),
          context->resize_tensor(context, &stray, array(1)),
          context->resize_tensor(context, context->tensors, array(-1)),
          context->acquire_subgraph_context(context, 1, nullptr),
          context->replace_node_subsets(context, {}, first.get(), self),
          context->replace_node_subsets(context, runs, absent.get(), self)}) {
      EXPECT_EQ(status, TfLiteStatus::error);
    }
    return TfLiteStatus::error;
  }};
  expect_error(ErrorCategory::runtime, "there is no node 99",
               [&] { Engine(polynomial(), {.delegates = {Delegate::borrow(&own)}}); });
}

/// The options of an op that the double of libedgetpu runs as the file `program`.
Bytes compiled(const Bytes& program) {
  flexbuffers::Builder builder;
  builder.Map([&] { builder.String("4", std::string(program.begin(), program.end())); });
  builder.Finish();
  return builder.GetBuffer();
}

/// Gives a + b and a - b.
Bytes sum_and_difference() {
  File file;
  const Indices inputs{file.input(), file.input()};
  return compiled(file.bytes({file.op(Code::ADD, inputs), file.op(Code::SUB, inputs)}));
}

/// Its parameter is the size of the double's registrations.
class EdgeTpu : public testing::TestWithParam<int> {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs meanwhile.
  void SetUp() override {
    setenv("JUNCO_EDGETPU_LIBRARY", text("{}/libedgetpu_{}.so", JUNCO_DOUBLES, GetParam()).c_str(), 1);
  }

  void TearDown() override {
    EXPECT_FALSE(edgetpu::list_devices().at(0).is_assigned);
    unsetenv("JUNCO_EDGETPU_LIBRARY");
  }
  // NOLINTEND(concurrency-mt-unsafe)
};

constexpr const char* edgetpu_op = "edgetpu-custom-op";

TEST_P(EdgeTpu, GivesEachOpAPartitionWithItsOperandsInOrder) {
  File file;
  const int a = file.input(), b = file.input();
  const int difference = file.tensor(), sum = file.tensor(), result = file.tensor(), unread = file.tensor();
  file.custom(edgetpu_op, {b, a}, {sum, difference}, sum_and_difference());
  file.custom(edgetpu_op, {sum, difference}, {unread, result}, sum_and_difference());
  Engine engine(file.model({result}), {.device = "edgetpu"});
  EXPECT_EQ(engine.placement(), (Placement{{"cpu", 0}, {"edgetpu", 2}}));
  EXPECT_EQ(result_of(engine), (Floats{2, 4, 6, 8}));
}

TEST_P(EdgeTpu, CarriesALargerBatchThroughTheCpuOpsBetween) {
  File file;
  const int x = file.input();
  const int doubled = file.custom(edgetpu_op, {x, x}, {file.tensor(), file.tensor()}, sum_and_difference());
  const int negated = file.op(Code::NEG, {doubled});
  const int result = file.custom(edgetpu_op, {negated, x}, {file.tensor(), file.tensor()}, sum_and_difference());
  Engine engine(file.model({result}), {.device = "edgetpu"});
  engine.resize_input(0, {2, 4});
  EXPECT_EQ(result_of(engine), (Floats{-1, -2, -3, -4, -5, -6, -7, -8}));
  expect_error(ErrorCategory::runtime, "size is not its layer's", [&] { engine.resize_input(0, {1, 5}); });
  EXPECT_EQ(result_of(engine).size(), 8);
}

TEST_P(EdgeTpu, KeepsVariables) {
  File program;
  const Indices operands{program.input(), program.input("state")};
  const Indices sums{program.op(Code::ADD, operands), program.op(Code::ADD, operands, "state_variable_output")};
  File file;
  const int sum =
      file.custom(edgetpu_op, {file.input(), file.tensor("", true)}, {file.tensor()}, compiled(program.bytes(sums)));
  Engine engine(file.model({sum}), {.device = "edgetpu"});
  result_of(engine);
  EXPECT_EQ(result_of(engine), (Floats{2, 4, 6, 8}));
}

TEST_P(EdgeTpu, NeverSeesAnOpThatWouldCrashItsLibrary) {
  const auto engine_with = [](bool lacks_input, const Bytes& options) {
    File file;
    const int x = file.input();
    const int y = file.custom(edgetpu_op, {x, lacks_input ? -1 : x}, {file.tensor(), file.tensor()}, options);
    return Engine(file.model({y}), {.device = "edgetpu"});
  };
  Bytes cut = sum_and_difference();
  cut.erase(cut.begin(), cut.begin() + 64);
  expect_error(ErrorCategory::invalid_model, "an input is missing", [&] { engine_with(true, sum_and_difference()); });
  expect_error(ErrorCategory::invalid_model, "options are damaged", [&] { engine_with(false, cut); });
  expect_error(ErrorCategory::runtime, "the op has no program", [&] { engine_with(false, {}); });
  expect_error(ErrorCategory::invalid_model, "no program", [&] { engine_with(false, compiled({})); });
}

INSTANTIATE_TEST_SUITE_P(RegistrationSizes, EdgeTpu, testing::Values(64, 88));

}  // namespace
}  // namespace junco

// Choosing devices through the public C++ API, on the test doubles.

#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "junco/junco.h"
#include "support/expect_error.h"

namespace junco {
namespace {

class Devices : public testing::Test {
 protected:
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs meanwhile.
  void set(const char* variable, const char* value) {
    setenv(variable, value, 1);
    variables_.push_back(variable);
  }

  void TearDown() override { std::ranges::for_each(variables_, unsetenv); }
  // NOLINTEND(concurrency-mt-unsafe)

  const Model model = Model::load(JUNCO_EXAMPLE);
  const std::vector<uint8_t> pixels = std::vector<uint8_t>(model.inputs()[0].byte_size(), 200);

 private:
  std::vector<const char*> variables_;
};

TEST_F(Devices, AcceleratorKeepsWhyADeviceFailedToCompile) {
  set("VK_ICD_FILENAMES", "/nonexistent");
  set("JUNCO_NNAPI_LIBRARY", JUNCO_DOUBLES "/libneuralnetworks_30.so");
  Engine engine(model, {.device = "accelerator"});
  EXPECT_EQ(engine.device(), "nnapi:double-npu");
  EXPECT_GT(engine.placement().at("nnapi"), 0);

  set("NNAPI_DOUBLE_FAILS", "ANeuralNetworksCompilation_finish");
  const Engine fallen(model, {.device = "accelerator"});
  EXPECT_EQ(fallen.device(), "cpu");
  EXPECT_NE(fallen.fallback_reason().find("ANeuralNetworksCompilation_finish"), std::string::npos);
  expect_error(ErrorCategory::runtime, "ANeuralNetworksCompilation_finish", [&] {
    engine.resize_input(0, {2, 48, 48, 3});
  });

  const Tensor scores = engine.output(0);
  engine.run();
  engine.close();
  EXPECT_GT(std::ranges::max(scores.as<float>()), 0.25f);
}

TEST_F(Devices, BasicEngineRunsWithoutOne) {
  set("JUNCO_EDGETPU_LIBRARY", "/nonexistent");
  edgetpu::BasicEngine engine(JUNCO_EXAMPLE);
  EXPECT_EQ(engine.get_input_tensor_shape(), (std::vector{1, 48, 48, 3}));
  EXPECT_EQ(engine.get_raw_output(), std::vector<float>(4));
  EXPECT_EQ(engine.device_path(), "");
  const Tensor expected = Engine(model).run({Tensor::from(pixels, {1, 48, 48, 3})})[0];
  EXPECT_TRUE(std::ranges::equal(engine.RunInference(pixels).second, expected.as<float>()));
  expect_error(ErrorCategory::invalid_argument, "6912 elements, not 3",
               [&] { engine.run_inference(std::span(pixels).first(3)); });
  expect_error(ErrorCategory::invalid_argument, "not float32", [&] { engine.run_inference(std::vector<float>(6912)); });
}

TEST_F(Devices, BasicEnginesThatStartTogetherEachGetTheirOwn) {
  set("JUNCO_EDGETPU_LIBRARY", JUNCO_DOUBLES "/libedgetpu_88.so");
  set("EDGETPU_DOUBLE_DEVICES", "/dev/apex_0,/dev/apex_1,/dev/apex_2");
  std::vector<std::optional<edgetpu::BasicEngine>> engines(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(engines.size());
    for (auto& engine : engines) threads.emplace_back([&] { engine.emplace(JUNCO_EXAMPLE).run_inference(pixels); });
  }
  EXPECT_EQ(edgetpu::ListEdgeTpuPaths(edgetpu::EDGE_TPU_STATE_ASSIGNED).size(), 3);
  engines.pop_back();
  EXPECT_EQ(edgetpu::list_edge_tpu_paths(edgetpu::State::unassigned).size(), 1);
}

}  // namespace
}  // namespace junco

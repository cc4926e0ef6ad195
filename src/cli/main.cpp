#include <cstdio>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "cli/serve.h"
#include "platform/cores.h"
#include "platform/file.h"

namespace junco::cli {
namespace {

constexpr int failure = 1;
constexpr int wrong_usage = 2;

struct TaskCommand {
  const char* name;
  const char* summary;
  int (*run)(const CommonOptions&, const TaskArguments&);
};

constexpr std::array<TaskCommand, 8> task_commands{{
    {"classify", "Classify pictures, video frames or sound", classify},
    {"detect", "Detect objects with their boxes or masks, and track and count them", run_task<Detector>},
    {"segment", "Label each pixel with a class (semantic segmentation)", run_task<Segmenter>},
    {"pose", "Estimate people's poses as keypoints", run_task<PoseEstimator>},
    {"landmarks", "Find hand, face or body landmarks with a MediaPipe bundle", run_task<Landmarker>},
    {"depth", "Estimate each pixel's depth", run_task<DepthEstimator>},
    {"image-to-image", "Restyle, restore or enlarge pictures", run_task<ImageToImage>},
    {"embed", "Compute an embedding vector for each picture", run_task<Embedder>},
}};

CLI::App* add_convert(CLI::App& app, CommonOptions& common, TaskOptions& task, ConvertArguments& arguments) {
  CLI::App* command = add_command(app, "convert", "Convert a model to a .tflite file, and quantize it", common);
  command->add_option("OUT", arguments.output, "The .tflite file to write")->required();
  add_force(*command, common);
  const auto set_weights = [&](const std::string& type) {
    arguments.options.weights = type == "float32" ? DType::float32 : type == "float16" ? DType::float16 : DType::int8;
    arguments.options.int4_block = type == "int4" ? 32 : 0;
  };
  command->add_option_function<std::string>("--weights", set_weights, "The type to store float weights in")
      ->check(CLI::IsMember({"float32", "float16", "int8", "int4"}));
  constexpr const char* group = "Full-integer quantization";
  CLI::Option* quantize = add_choice<bool>(*command, "--quantize", arguments.quantizes, {{"int8", true}},
                                           "Quantize activations and weights")
                              ->excludes("--weights")
                              ->group(group);
  const auto with_quantize = [&](CLI::Option* option) { return option->needs(quantize)->group(group); };
  quantize->needs(
      with_quantize(command->add_option("--calibrate", arguments.calibrate,
                                        "Typical inputs: a folder of pictures or .npy files, or an .npz file"))
          ->type_name("PATH"));
  with_quantize(
      command->add_option("--max-pictures", arguments.max_pictures, "Calibrate on at most this many pictures"))
      ->capture_default_str()
      ->check(CLI::PositiveNumber.description(""));
  const std::map<std::string, DType> types{{"float32", DType::float32}, {"int8", DType::int8}, {"uint8", DType::uint8}};
  with_quantize(add_choice(*command, "--input-type", arguments.quantize.input_type, types,
                           "The type of the inputs (default: float32)"));
  with_quantize(add_choice(*command, "--output-type", arguments.quantize.output_type, types,
                           "The type of the outputs (default: float32)"));
  with_quantize(command->add_flag("--join-outputs", arguments.quantize.join_outputs,
                                  "Keep a detector's boxes and scores in one float output"));
  add_model_options(*command, task);
  return command;
}

CLI::App* add_eval(CLI::App& app, CommonOptions& common, TaskOptions& task, EvalArguments& arguments) {
  CLI::App* command =
      add_command(app, "eval", "Measure the accuracy of classifiers or detectors on a data set", common);
  command
      ->add_option("DATASET", arguments.paths,
                   "Any more models, and then a folder of class folders, data.yaml or COCO JSON")
      ->required();
  command->remove_option(command->get_option("--precision"));
  add_list(*command, "--precision", arguments.precisions, "full,half", "The precisions to compare")
      ->check(CLI::IsMember({"full", "half"}).description(""));
  command->add_option("--worst", arguments.worst, "How many of the worst classes to list")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber.description(""));
  add_filter_options(*command, task, true, true);
  add_model_options(*command, task);
  return command;
}

int run_command_line(int count, char** arguments) {
  CLI::App app("Junco runs TensorFlow Lite and TensorFlow models on pictures, video, sound and NumPy arrays.", "junco");
  app.set_version_flag("--version", "junco " JUNCO_VERSION);
  app.require_subcommand(0, 1);
  CommonOptions common;
  // A layer of an edge model is too short to keep more than four threads busy, and idle threads spin.
  common.engine.threads = std::min(usable_cores(), 4);

  TaskArguments task_arguments;
  for (const TaskCommand& task : task_commands) {
    CLI::App* command = add_command(app, task.name, task.summary, common);
    add_task_options(*command, task.name, task_arguments);
    add_force(*command, common);
  }

  bool graph = false;
  CLI::App* inspecting = add_command(app, "inspect", "Describe a model's inputs, outputs and ops", common);
  inspecting->add_flag("--graph", graph, "Also print every node");
  add_model_options(*inspecting, task_arguments.options);

  RunOptions run_options;
  CLI::App* running = add_command(app, "run", "Run a model on NumPy arrays", common);
  running->add_option("-i,--input", run_options.inputs, "An input array; unnamed ones are taken in order")
      ->type_name("[NAME=]FILE.npy");
  running->add_option("-o,--output", run_options.output, "Where to save the outputs")->type_name("OUT.npz");
  add_force(*running, common);

  BenchOptions bench_options;
  CLI::App* benching = add_command(app, "bench", "Benchmark a model on random inputs", common);
  benching->add_flag("--profile", bench_options.profile, "Also time each step (a layer, or several fused)");
  benching->add_option("--seconds", bench_options.seconds, "How long to keep running")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 1e6));
  benching->add_option("--runs", bench_options.runs, "Run exactly this many times instead")
      ->check(CLI::Range(1, 100000000));

  CheckOptions check_options;
  CLI::App* checking = add_command(app, "check", "Compare a device's outputs with the CPU's", common);
  CLI::Option* given =
      checking->add_option("-i,--input", check_options.inputs, "An input array, instead of random ones")
          ->allow_extra_args(false)
          ->type_name("[NAME=]FILE.npy");
  checking->add_option("--runs", check_options.runs, "How many random inputs to try")
      ->excludes(given)
      ->capture_default_str()
      ->check(CLI::Range(1, 100000000));
  checking->add_option("--tolerance", check_options.tolerance, "The largest relative L2 error that passes")
      ->type_name("X")
      ->check(CLI::Range(0.0, 1e6).description(""));

  CLI::App* listing = app.add_subcommand("devices", "List the devices that can run a model");
  listing->add_flag("--json", common.json, "Print JSON");
  app.add_subcommand("ops", "List the supported ops of each format")->add_flag("--json", common.json, "Print JSON");

  ConvertArguments convert_arguments;
  CLI::App* converting = add_convert(app, common, task_arguments.options, convert_arguments);

  EvalArguments eval_arguments;
  CLI::App* evaluating = add_eval(app, common, task_arguments.options, eval_arguments);

  std::string annotated;
  CLI::App* annotating =
      add_command(app, "metadata", "Store the pixel range, labels and layout in a copy of a model", common);
  annotating->add_option("OUT", annotated, "The .tflite file to write")->required();
  add_force(*annotating, common);
  add_model_options(*annotating, task_arguments.options);

  ServeArguments serve_arguments;
  CLI::App* serving = add_serve(app, common, task_arguments.options, serve_arguments);

  // Set last, or each command would inherit it.
  app.footer("Example: junco detect model.tflite photo.jpg --draw out.jpg\nFor more: junco COMMAND --help");

  DelegateArguments delegates;
  try {
    app.parse(count, arguments);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
    delegates = parse_delegates(*app.get_subcommands().front());
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    print_error(std::string(error.what()) + "; see junco --help");
    return wrong_usage;
  }
  check_gpu_cache(common.engine.gpu.cache);
  for (const auto& [library, options] : delegates) common.engine.delegates.push_back(Delegate::load(library, options));
  task_arguments.options.outputs = common.outputs;
  for (const TaskCommand& task : task_commands) {
    if (app.got_subcommand(task.name)) return task.run(common, task_arguments);
  }
  if (*inspecting) {
    // Describe the given file, not its Edge TPU twin.
    common.engine.twin.emplace();
    inspect(common, task_options(common, task_arguments), graph);
  }
  if (*running) run(common, run_options);
  if (*benching) bench(common, bench_options);
  if (*checking) check(common, check_options);
  if (*listing) list_devices(common.json);
  if (app.got_subcommand("ops")) list_ops(common.json);
  const TaskOptions task = task_options(common, task_arguments);
  if (*converting) convert(common, task, convert_arguments);
  if (*evaluating) evaluate_models(common, task, eval_arguments);
  if (*annotating) write_metadata(common, task, annotated);
  if (*serving) serve_detections(common, task, serve_arguments);
  return 0;
}

}  // namespace
}  // namespace junco::cli

int main(int count, char** arguments) {
  using namespace junco::cli;
  junco::reserve_standard_streams();
  int status = failure;
  try {
    status = run_command_line(count, arguments);
  } catch (const std::exception& error) {
    if (std::ferror(stdout) == 0) print_error(error.what());
  }
  // An earlier failed write has emptied the buffer, and left only the stream's error flag.
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  print_error("cannot write to standard output");
  return failure;
}

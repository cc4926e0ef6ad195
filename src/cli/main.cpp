#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <sstream>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/output_guard.h"
#include "platform/cores.h"
#include "platform/file.h"

namespace junco::cli {
namespace {

constexpr int failure = 1;
constexpr int wrong_usage = 2;

/// Parses NAME=1,224,224,3.
std::pair<std::string, Shape> parse_shape(const std::string& argument) {
  const auto refuse = [&] { return CLI::ValidationError("--shape", "expected NAME=1,224,224,3, not " + argument); };
  const size_t equals = argument.rfind('=');
  if (equals == std::string::npos) throw refuse();
  Shape shape;
  std::istringstream sizes(argument.substr(equals + 1));
  for (std::string part; std::getline(sizes, part, ',');) {
    int64_t size = -1;
    const char* end = part.data() + part.size();
    if (std::from_chars(part.data(), end, size).ptr != end || size < 0 || shape.rank() == Shape::max_rank)
      throw refuse();
    shape.push_back(size);
  }
  return {argument.substr(0, equals), shape};
}

void set_limit(const std::string& argument, ModelLimits& limits) try {
  const size_t equals = argument.find('=');
  std::string number = equals == std::string::npos ? "" : argument.substr(equals + 1);
  int64_t value = 0;
  CLI::AsSizeValue(false)(number);
  if (!CLI::detail::lexical_cast(number, value)) throw CLI::ValidationError("it is too large");
  limits.set(argument.substr(0, equals), value);
} catch (const CLI::ValidationError&) {
  throw CLI::ValidationError("--limit", "expected NAME=NUMBER, as in memory_bytes=2G, not " + argument);
} catch (const Error& error) {
  throw CLI::ValidationError("--limit", error.what());
}

/// An option that takes values separated by commas.
template <typename T>
CLI::Option* add_list(CLI::App& command, const char* name, T& values, const char* form, const char* help) {
  return command.add_option(name, values, help)->type_name(form)->delimiter(',')->allow_extra_args(false);
}

/// An option that may be repeated. `parse` is called with each value.
void add_repeated(CLI::App& command, const char* name, const char* form, const char* help,
                  const std::function<void(const std::string&)>& parse) {
  const auto parse_all = [parse](const std::vector<std::string>& values) { std::ranges::for_each(values, parse); };
  command.add_option_function<std::vector<std::string>>(name, parse_all, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

/// An option that takes one of the names in `choices`.
template <typename T, typename Target>
void add_choice(CLI::App& command, const char* name, Target& target, const std::map<std::string, T>& choices,
                const char* help) {
  const auto set = [&target, choices](const std::string& choice) { target = choices.at(choice); };
  command.add_option_function<std::string>(name, set, help)->check(CLI::IsMember(choices));
}

void add_device_options(CLI::App& command, EngineOptions& options) {
  const auto group = [](CLI::Option* option, const char* form) { return option->type_name(form)->group("Devices"); };
  const auto set_twin = [&](const std::string& path) { options.twin = path; };
  group(
      command.add_option("--device", options.device, "cpu, gpu[:N], edgetpu[:NAME], nnapi[:NAME], accelerator or auto"),
      "NAME");
  group(
      command.add_option_function<std::string>("--twin", set_twin, "The Edge TPU model (default: NAME_edgetpu.tflite)"),
      "FILE");
  group(command.add_option("--delegate", "Load a TFLite delegate; may be repeated"), "LIB")->take_all();
  group(command.add_option("--delegate-option", "An option for the preceding --delegate; may be repeated"), "KEY=VALUE")
      ->take_all();
  group(command.add_option("--gpu-cache", options.gpu.cache, "Cache compiled GPU shaders in this file"), "FILE");
}

using DelegateArguments = std::vector<std::pair<std::string, std::map<std::string, std::string>>>;

/// Each --delegate, with the --delegate-option arguments that follow it.
DelegateArguments parse_delegates(const CLI::App& command) {
  DelegateArguments delegates;
  size_t option_count = 0;
  for (const CLI::Option* option : command.parse_order()) {
    if (option->check_lname("delegate")) delegates.push_back({option->results().at(delegates.size()), {}});
    if (!option->check_lname("delegate-option")) continue;
    const std::string& argument = option->results().at(option_count++);
    const size_t equals = argument.find('=');
    if (delegates.empty() || equals == std::string::npos) {
      throw CLI::ValidationError("--delegate-option", "expected KEY=VALUE after a --delegate, not " + argument);
    }
    delegates.back().second[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  return delegates;
}

CLI::App* add_command(CLI::App& app, const char* name, const char* summary, CommonOptions& common) {
  CLI::App* command = app.add_subcommand(name, summary);
  command->add_option("MODEL", common.model, "A .tflite file, SavedModel or frozen graph, or its folder or archive")
      ->required();
  command->add_flag("--json", common.json, "Print JSON");
  command
      ->add_option("--threads", common.engine.threads,
                   "The number of CPU threads; by default one for each big core, up to 4")
      ->capture_default_str()
      ->check(CLI::Range(1, EngineOptions::max_threads));
  add_choice<Precision>(
      *command, "--precision", common.engine.precision, {{"full", Precision::full}, {"half", Precision::half}},
      "half lets the CPU and the GPU use 16-bit floats (default: full, unless the model asks for half)");
  add_device_options(*command, common.engine);
  command->add_option("--signature", common.engine.signature, "The signature (entry point) to run")->type_name("KEY");
  add_list(*command, "--tags", common.tags, "TAG,...", "The tags of the SavedModel graph to load");
  add_list(*command, "--outputs", common.outputs, "NAME,...",
           "The nodes of a TensorFlow graph to compute, or the output tensors that a task decodes");
  add_repeated(*command, "--shape", "NAME=1,224,224,3", "Set an input's shape; may be repeated",
               [&](const std::string& argument) { common.engine.shapes.insert(parse_shape(argument)); });
  add_repeated(*command, "--limit", "memory_bytes=2G", "Change a limit on the model's memory or work; may be repeated",
               [&](const std::string& argument) { set_limit(argument, common.limits); });
  return command;
}

void add_force(CLI::App& command, CommonOptions& common) {
  command.add_flag("--force", common.force, "Overwrite files that Junco did not write");
}

/// The options that describe a model's preprocessing and outputs. `inspect` takes them too.
void add_model_options(CLI::App& command, TaskOptions& options) {
  constexpr const char* group = "Preprocessing and decoding (by default, detected from the model)";
  const auto add = [&](const char* name, auto& value, const char* form, const char* summary) {
    return command.add_option(name, value, summary)->type_name(form)->group(group)->allow_extra_args(false);
  };
  add("--labels", options.labels, "FILE", "A file of class names");
  add("--layout", options.layout, "NAME", "The output layout, which selects the decoder");
  add("--input", options.input, "NAME", "The input that takes the image");
  add("--pixels", options.pixels, "RANGE", "The range of pixel values that the model expects")
      ->check(CLI::IsMember({"0..1", "-1..1", "0..255", "imagenet", "caffe"}));
  add("--mean", options.mean, "X[,X,X]", "Normalize pixels as (pixel - mean) / deviation")->delimiter(',');
  add("--deviation,--std", options.deviation, "X[,X,X]", "The standard deviation; see --mean")->delimiter(',');
  command.add_flag("--bgr", options.bgr, "The model expects BGR instead of RGB")->group(group);
}

struct TaskCommand {
  const char* name;
  const char* summary;
  int (*run)(const CommonOptions&, const TaskArguments&);
};

constexpr std::array<TaskCommand, 5> task_commands{{
    {"classify", "Classify pictures or video frames", run_task<Classifier>},
    {"detect", "Detect objects and their bounding boxes", run_task<Detector>},
    {"segment", "Label each pixel with a class (semantic segmentation)", run_task<Segmenter>},
    {"pose", "Estimate people's poses as keypoints", run_task<PoseEstimator>},
    {"embed", "Compute an embedding vector for each picture", run_task<Embedder>},
}};

void add_task_options(CLI::App& command, std::string_view task, TaskArguments& arguments) {
  TaskOptions& options = arguments.options;
  command
      .add_option("INPUT", arguments.inputs, "Pictures, folders, videos, cameras (/dev/video0), URLs, or - for stdin")
      ->required();
  if (task == "embed") {
    command.add_flag("--normalize", options.normalize, "L2-normalize each embedding");
  } else {
    command.add_option("--threshold", options.threshold, "Keep results with at least this score")->type_name("X");
    command.add_option("--top", options.top, "Keep the N best results; 0 keeps all")
        ->type_name("N")
        ->check(CLI::Range(0, INT_MAX).description(""));
    add_list(command, "--allow", options.allow, "LABEL,...", "Keep only these classes");
    add_list(command, "--deny", options.deny, "LABEL,...", "Drop these classes");
    command.add_option("--draw", arguments.draw, "Draw the results into this file, or folder for several inputs")
        ->type_name("OUT");
  }
  if (task == "segment") command.add_option("--mask", arguments.mask, "Save a mask of class ids")->type_name("OUT.png");
  if (task == "detect" || task == "pose") {
    command.add_option("--overlap", options.overlap, "The IoU threshold of non-maximum suppression")
        ->check(CLI::Range(0.0, 1.0));
  }
  add_choice<Aspect>(command, "--aspect", options.aspect,
                     {{"stretch", Aspect::stretch}, {"fit", Aspect::fit}, {"fill", Aspect::fill}},
                     "How to resize: stretch, fit (letterbox) or fill (center crop)");
  command.add_flag_function(
      "--antialias,!--no-antialias", [&](int64_t count) { options.antialias = count > 0; },
      "Antialias when scaling a picture down");
  const auto set_region = [&](const std::array<int, 4>& box) { arguments.region = {box[0], box[1], box[2], box[3]}; };
  command.add_option_function<std::array<int, 4>>("--region", set_region, "Process only this region of each picture")
      ->type_name("X,Y,WIDTH,HEIGHT")
      ->delimiter(',');
  const auto positive = CLI::Range(int64_t{1}, INT64_MAX).description("");
  command.add_option("--frames", arguments.frames, "Stop each video after this many frames")->check(positive);
  command
      .add_option("--reconnect", arguments.reconnect_seconds, "How long to retry a lost live source; 0 to not retry")
      ->type_name("SECONDS")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--max-pixels", arguments.pixel_limit, "Refuse pictures with more pixels")
      ->capture_default_str()
      ->check(positive);
  command.add_option("--trace", arguments.trace, "Save a timing trace for Perfetto or chrome://tracing")
      ->type_name("OUT.json");
  add_model_options(command, options);
}

int run_command_line(int count, char** arguments) {
  CLI::App app("Junco runs TensorFlow Lite and TensorFlow models on pictures, video and NumPy arrays.", "junco");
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
  checking->add_option("--runs", check_options.runs, "How many random inputs to try")
      ->capture_default_str()
      ->check(CLI::Range(1, 100000000));
  checking->add_option("--tolerance", check_options.tolerance, "The largest relative L2 error that passes")
      ->type_name("X")
      ->check(CLI::Range(0.0, 1e6).description(""));

  CLI::App* listing = app.add_subcommand("devices", "List the devices that can run a model");
  listing->add_flag("--json", common.json, "Print JSON");
  app.add_subcommand("ops", "List the supported ops of each format")->add_flag("--json", common.json, "Print JSON");

  ConvertArguments convert_arguments;
  CLI::App* converting = add_command(app, "convert", "Convert a model to a .tflite file", common);
  converting->add_option("OUT", convert_arguments.output, "The .tflite file to write")->required();
  add_force(*converting, common);
  add_choice<DType>(*converting, "--weights", convert_arguments.weights,
                    {{"float32", DType::float32}, {"float16", DType::float16}, {"int8", DType::int8}},
                    "The type to store float weights in");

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
  if (*converting) convert(common, convert_arguments);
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

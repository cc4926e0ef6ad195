#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <sstream>

#include "cli/commands.h"
#include "cli/output.h"

namespace junco::cli {
namespace {

constexpr int failure = 1;
constexpr int wrong_usage = 2;

/// NAME=1,224,224,3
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

CLI::App* add_command(CLI::App& app, const char* name, const char* summary, Common& common) {
  CLI::App* command = app.add_subcommand(name, summary);
  command->add_option("MODEL", common.model, "A .tflite file")->required();
  command->add_flag("--json", common.json, "Print JSON");
  command->add_option("--threads", common.engine.threads, "How many threads run the model")
      ->capture_default_str()
      ->check(CLI::Range(1, EngineOptions::max_threads));
  command->add_option("--device", common.engine.device, "cpu or auto")->capture_default_str();
  command->add_option("--signature", common.engine.signature, "The entry point to use")->type_name("KEY");
  command
      ->add_option_function<std::vector<std::string>>(
          "--shape",
          [&](const std::vector<std::string>& arguments) {
            for (const std::string& argument : arguments) common.engine.shapes.insert(parse_shape(argument));
          },
          "Resize an input; may be repeated")
      ->type_name("NAME=1,224,224,3")
      ->allow_extra_args(false);
  return command;
}

int run_command_line(int count, char** arguments) {
  CLI::App app("Junco runs TensorFlow Lite models, fast.", "junco");
  app.set_version_flag("--version", "junco " JUNCO_VERSION);
  app.require_subcommand(0, 1);
  Common common;

  bool graph = false;
  CLI::App* inspecting = add_command(app, "inspect", "Describe a model's inputs, outputs and ops", common);
  inspecting->add_flag("--graph", graph, "Also print every node");

  RunOptions run_options;
  CLI::App* running = add_command(app, "run", "Run a model on NumPy arrays", common);
  running->add_option("-i,--input", run_options.inputs, "An input; those without a name go in order")
      ->type_name("[NAME=]FILE.npy");
  running->add_option("-o,--output", run_options.output, "Where to save the outputs")->type_name("OUT.npz");

  BenchOptions bench_options;
  CLI::App* benching = add_command(app, "bench", "Time a model on random inputs", common);
  benching->add_flag("--profile", bench_options.profile, "Also time each step");
  benching->add_option("--seconds", bench_options.seconds, "How long to keep running")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 1e6));
  benching->add_option("--runs", bench_options.runs, "Run exactly this many times instead")
      ->check(CLI::Range(1, 100000000));

  try {
    app.parse(count, arguments);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command (inspect, run or bench)");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    print_error(std::string(error.what()) + "; see junco --help");
    return wrong_usage;
  }
  if (*inspecting) inspect(common, graph);
  if (*running) run(common, run_options);
  if (*benching) bench(common, bench_options);
  if (std::fflush(stdout) != 0) throw Error(ErrorCategory::io, "cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace junco::cli

int main(int count, char** arguments) {
  try {
    return junco::cli::run_command_line(count, arguments);
  } catch (const std::exception& error) {
    junco::cli::print_error(error.what());
    return junco::cli::failure;
  }
}

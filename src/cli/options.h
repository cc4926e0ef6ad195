#pragma once

// The options that several commands share.

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace junco::cli {

/// An option that takes values separated by commas.
template <typename T>
CLI::Option* add_list(CLI::App& command, const char* name, T& values, const char* form, const char* help) {
  return command.add_option(name, values, help)->type_name(form)->delimiter(',')->allow_extra_args(false);
}

/// An option that takes one of the names in `choices`.
template <typename T, typename Target>
CLI::Option* add_choice(CLI::App& command, const char* name, Target& target, const std::map<std::string, T>& choices,
                        const char* help) {
  const auto set = [&target, choices](const std::string& choice) { target = choices.at(choice); };
  return command.add_option_function<std::string>(name, set, help)->check(CLI::IsMember(choices));
}

CLI::App* add_command(CLI::App& app, const char* name, const char* summary, CommonOptions& common);
void add_force(CLI::App& command, CommonOptions& common);

/// The options that describe a model's preprocessing and outputs.
void add_model_options(CLI::App& command, TaskOptions& options);

/// The options that choose which results a task keeps.
void add_filter_options(CLI::App& command, TaskOptions& options, bool has_classes, bool has_overlap);

void add_task_options(CLI::App& command, std::string_view task, TaskArguments& arguments);

using DelegateArguments = std::vector<std::pair<std::string, std::map<std::string, std::string>>>;

/// Each --delegate, with the --delegate-option arguments that follow it.
DelegateArguments parse_delegates(const CLI::App& command);

}  // namespace junco::cli

#include "cli/trace.h"

#include <nlohmann/json.hpp>

#include "cli/output.h"

namespace junco::cli {

void Trace::add(const Prefetcher::Item& item, const Timing& timing) {
  enum Thread { reading = 1, running };
  const auto event = [&](const std::string& name, const char* category, Thread thread, Milliseconds start,
                         Milliseconds time, const Json& details) {
    const Json json{{"name", name},
                    {"cat", category},
                    {"ph", "X"},
                    {"pid", 1},
                    {"tid", thread},
                    {"ts", start.count() * 1e3},
                    {"dur", time.count() * 1e3},
                    {"args", details}};
    events_ += (events_.empty() ? "\n" : ",\n") + json_text(json);
    return start + time;
  };
  const Json about{{"source", item.input->source}, {"frame", item.number}};
  event("read", "stage", reading, item.read_start - start_, item.read_end - item.read_start, about);
  Milliseconds inferring = event("prepare", "stage", running, timing.start - start_, timing.prepare, about);
  event("decode", "stage", running, event("infer", "stage", running, inferring, timing.infer, about), timing.decode,
        about);
  for (const StepProfile& step : timing.steps) {
    inferring = event(step.ops, "step", running, inferring, step.time,
                      {{"kernel", step.kernel}, {"shape", to_json(step.shape)}, {"macs", step.macs}});
  }
}

void Trace::save(const std::filesystem::path& path) const {
  const std::string json = R"({"otherData":{"comment":")" + std::string(output_mark) +
                           R"("},"displayTimeUnit":"ms","traceEvents":[)" + events_ + "\n]}\n";
  write_file(path, {reinterpret_cast<const uint8_t*>(json.data()), json.size()});
}

}  // namespace junco::cli

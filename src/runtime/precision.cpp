#include "runtime/precision.h"

#include "backends/cpu/isa.h"

namespace junco {

PrecisionChoice choose_precision(const Model& model, const EngineOptions& options) {
  if (options.precision) return {*options.precision};
  const auto entry = model.metadata().find("reduced_precision_support");
  if (entry == model.metadata().end()) return {};
  // The types of the operands, then "acc" and the type of the sums, as in "fp16bf16accfp32".
  const std::string_view declared(reinterpret_cast<const char*>(entry->second.data()), entry->second.size());
  const bool has_half_sums = declared.ends_with("accfp16");
  if (!has_half_sums && !declared.ends_with("accfp32")) return {};
  const std::string_view operands = declared.substr(0, declared.rfind("acc"));
  const bool has_both = operands == "fp16bf16" || operands == "bf16fp16";
  // LiteRT keeps "fp16accfp32", which MediaPipe's models declare, at full precision, and the answers must match.
  const bool has_float16 = has_half_sums && (has_both || operands == "fp16");
  const bool has_bfloat16 = has_both || operands == "bf16";
  const auto half_if = [](bool allowed) { return allowed ? Precision::half : Precision::full; };
  const bool cpu_has_float16 = cpu::chosen_isa(Precision::half).float16 != nullptr;
  return {half_if(has_float16 || has_bfloat16), half_if(cpu_has_float16 ? has_float16 : has_bfloat16),
          half_if(has_float16)};
}

}  // namespace junco

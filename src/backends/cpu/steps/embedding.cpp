#include "backends/cpu/steps/factories.h"

namespace junco::cpu {

std::unique_ptr<Step> make_embedding(Fusion& /*fusion*/) { return nullptr; }

}  // namespace junco::cpu

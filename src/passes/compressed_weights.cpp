#include "passes/compressed_weights.h"

namespace junco {

void keep_weights_compressed(Graph& /*graph*/) {}

void expand_unread_weights(Graph& /*graph*/) {}

}  // namespace junco

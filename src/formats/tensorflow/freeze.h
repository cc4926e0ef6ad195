#pragma once

#include "formats/tensorflow/flatten.h"

namespace junco::tensorflow {

/// Turns each variable of the graph that has a saved value into a Const.
void freeze(MetaGraph& meta, const Variables& variables, Budget& budget);

/// For a model that was saved without signatures: adds nodes that call it, and gives their signature.
std::optional<SignatureDef> add_call(MetaGraph& meta, const Variables& variables);

}  // namespace junco::tensorflow

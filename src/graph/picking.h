#pragma once

namespace junco {

/// Marks a primitive that reads no more elements than it writes, however large its inputs are.
struct Picking {};

}  // namespace junco

#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "junco/image.h"
#include "python/common.h"

namespace junco {

using SizeFields = std::array<int, 2>;
using RegionFields = std::array<int, 4>;

inline Size size_from(const SizeFields& pair) { return {pair[0], pair[1]}; }
inline Region region_from(const RegionFields& fields) { return {fields[0], fields[1], fields[2], fields[3]}; }
inline nb::tuple to_python(Size size) { return nb::make_tuple(size.width, size.height); }

/// The fields for `Image._from`. The image must own its pixels.
nb::tuple to_python(const Image& image);

/// A view of a `junco.Image`'s pixels. It is valid while that object lives.
Image image_from(nb::handle image);

void bind_media(nb::module_& module);

}  // namespace junco

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <string_view>
#include <thread>

#include "junco/engine.h"
#include "junco/error.h"

namespace nb = nanobind;

namespace junco {

/// Replaces invalid UTF-8, which text from a model file may contain.
inline nb::str decoded(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

template <typename Range>
nb::tuple tuple_of(const Range& numbers) {
  return nb::tuple(nb::cast(std::vector(numbers.begin(), numbers.end())));
}

template <typename Range, typename Convert>
nb::list list_of(const Range& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

inline std::optional<Precision> precision_from(const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  if (name != "full" && name != "half") {
    throw Error(ErrorCategory::invalid_argument, "the precision must be 'full' or 'half', not '" + *name + "'");
  }
  return name == "half" ? Precision::half : Precision::full;
}

inline nb::tuple step_fields(const StepProfile& step) {
  return nb::make_tuple(decoded(step.ops), step.kernel, tuple_of(step.shape), step.macs, step.time.count());
}

/// An array of bytes that keeps `owner` alive.
template <typename Byte, typename Owner>
nb::object bytes_owned_by(const Owner& owner, Byte* data, size_t size) {
  const nb::capsule capsule(new Owner(owner), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, Byte>(data, {size}, capsule));
}

template <typename Number>
nb::object array_of(std::vector<Number> numbers) {
  const auto held = std::make_shared<std::vector<Number>>(std::move(numbers));
  return bytes_owned_by(held, held->data(), held->size());
}

/// Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack, which would abort the
/// process at the first noexcept frame; such a thread sleeps here instead.
template <typename Action>
auto sleep_if_ended(const Action& action) {
  try {
    return action();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

template <typename Action>
auto without_gil(const Action& action) {
  const auto restore = [](PyThreadState* state) { sleep_if_ended([&] { PyEval_RestoreThread(state); }); };
  const std::unique_ptr<PyThreadState, decltype(restore)> saved(PyEval_SaveThread(), restore);
  return action();
}

/// Takes the GIL for `action`, inside `without_gil`.
template <typename Action>
auto with_gil(const Action& action) {
  struct Release {
    ~Release() { PyGILState_Release(state); }
    PyGILState_STATE state;
  } const release{sleep_if_ended(PyGILState_Ensure)};
  return sleep_if_ended(action);
}

}  // namespace junco

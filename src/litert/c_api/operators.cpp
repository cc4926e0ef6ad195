// The ways in which a program registers kernels.

#include "litert/c_api/operators.h"

#include <cstring>

#include "litert/c_api/options.h"

namespace junco::litert {
namespace {

using Operator = TfLiteOperator;
using Init = decltype(Operator::init);
using Free = decltype(Operator::free);
using Step = decltype(Operator::invoke);
using FindOperator = decltype(Registrations::Resolver::find_operator);
using FindRegistration = decltype(Registrations::Resolver::find_registration);

/// The field after those of our struct. Old programs do not have it, so it is read only if there is no other kernel.
const Operator* external_operator(const TfLiteRegistration& registration) {
  const void* external = nullptr;
  if (registration.invoke == nullptr) std::memcpy(static_cast<void*>(&external), &registration + 1, sizeof external);
  return static_cast<const Operator*>(external);
}

Operator operator_of(const TfLiteRegistration& registration) {
  return {.init = {registration.init},
          .free = {registration.free},
          .prepare = {registration.prepare},
          .invoke = {registration.invoke}};
}

void set_resolver(TfLiteInterpreterOptions* options, bool finds_builtin_ops, const Registrations::Resolver& resolver) {
  if (options == nullptr) return;
  options->registrations.resolver = resolver;
  options->registrations.has_builtin_ops |= finds_builtin_ops;
}

template <typename Function>
TfLiteStatus set_function(Operator* self, Function Operator::*member, typename Function::Plain function) {
  if (self) (self->*member).plain = function;
  return self ? TfLiteStatus::ok : TfLiteStatus::error;
}

template <typename Function>
TfLiteStatus set_function(Operator* self, Function Operator::*member, typename Function::WithData function) {
  if (self) (self->*member).with_data = function;
  return self ? TfLiteStatus::ok : TfLiteStatus::error;
}

}  // namespace

bool Registrations::may_have(const std::string& name) const {
  return resolver || std::ranges::count(entries, name, &Entry::name) > 0;
}

std::optional<TfLiteOperator> Registrations::find(const std::string& name, int version) const {
  if (resolver) {
    const auto& [find_operator, find_registration, data, is_v1] = resolver;
    const Operator* found = find_operator ? find_operator(data, name.c_str(), version) : nullptr;
    if (found && found->invoke) return *found;
    const TfLiteRegistration* old = find_registration ? find_registration(data, name.c_str(), version) : nullptr;
    if (old == nullptr) return std::nullopt;
    found = is_v1 ? nullptr : external_operator(*old);
    return found ? *found : operator_of(*old);
  }
  // The last one counts.
  const auto entry = std::find_if(entries.rbegin(), entries.rend(), [&](const Entry& each) {
    return each.name == name && each.min_version <= version && version <= each.max_version;
  });
  if (entry == entries.rend()) return std::nullopt;
  const auto* kept = std::get_if<const Operator*>(&entry->kernel);
  return kept ? **kept : std::get<Operator>(entry->kernel);
}

TFLITE_C_API Operator* TfLiteOperatorCreate(int builtin_code, const char* name, int version, void* user_data) {
  return Reporter().or_null([&] {
    return new Operator{builtin_code, name ? std::optional<std::string>(name) : std::nullopt, version, user_data};
  });
}

TFLITE_C_API void TfLiteOperatorDelete(Operator* self) { delete self; }
TFLITE_C_API int TfLiteOperatorGetBuiltInCode(const Operator* self) { return self ? self->builtin_code : -1; }
TFLITE_C_API int TfLiteOperatorGetVersion(const Operator* self) { return self ? self->version : -1; }
TFLITE_C_API void* TfLiteOperatorGetUserData(const Operator* self) { return self ? self->user_data : nullptr; }

TFLITE_C_API const char* TfLiteOperatorGetCustomName(const Operator* self) {
  return self && self->name ? self->name->c_str() : nullptr;
}

TFLITE_C_API void TfLiteOperatorSetInit(Operator* self, Init::Plain init) { set_function(self, &Operator::init, init); }
TFLITE_C_API void TfLiteOperatorSetFree(Operator* self, Free::Plain free) { set_function(self, &Operator::free, free); }

TFLITE_C_API void TfLiteOperatorSetPrepare(Operator* self, Step::Plain prepare) {
  set_function(self, &Operator::prepare, prepare);
}

TFLITE_C_API void TfLiteOperatorSetInvoke(Operator* self, Step::Plain invoke) {
  set_function(self, &Operator::invoke, invoke);
}

TFLITE_C_API TfLiteStatus TfLiteOperatorSetInitWithData(Operator* self, Init::WithData init) {
  return set_function(self, &Operator::init, init);
}

TFLITE_C_API TfLiteStatus TfLiteOperatorSetFreeWithData(Operator* self, Free::WithData free) {
  return set_function(self, &Operator::free, free);
}

TFLITE_C_API TfLiteStatus TfLiteOperatorSetPrepareWithData(Operator* self, Step::WithData prepare) {
  return set_function(self, &Operator::prepare, prepare);
}

TFLITE_C_API TfLiteStatus TfLiteOperatorSetInvokeWithData(Operator* self, Step::WithData invoke) {
  return set_function(self, &Operator::invoke, invoke);
}

/// This permits an output to share an input's memory, and Junco makes no use of that.
TFLITE_C_API void TfLiteOperatorSetInplaceOperator(Operator* /*self*/, uint64_t /*flags*/) {}

TFLITE_C_API void TfLiteInterpreterOptionsAddOperator(TfLiteInterpreterOptions* options, const Operator* added) {
  if (options == nullptr) return;
  options->reporter.guard([&] {
    if (added == nullptr) throw_invalid_argument("the operator is null");
    if (added->name) {
      options->registrations.entries.push_back({*added->name, added->version, added->version, added});
    } else {
      options->registrations.has_builtin_ops = true;
    }
  });
}

TFLITE_C_API void TfLiteInterpreterOptionsAddCustomOp(TfLiteInterpreterOptions* options, const char* name,
                                                      const TfLiteRegistration* registration, int32_t min_version,
                                                      int32_t max_version) {
  if (options == nullptr) return;
  options->reporter.guard([&] {
    if (name == nullptr || registration == nullptr) throw_invalid_argument("a custom op's name or kernel is null");
    Registrations::Entry entry{name, min_version, max_version, operator_of(*registration)};
    if (const Operator* external = external_operator(*registration)) entry.kernel = external;
    options->registrations.entries.push_back(std::move(entry));
  });
}

/// The caller cleans up the arguments, so unused ones need not be declared.
TFLITE_C_API void TfLiteInterpreterOptionsAddBuiltinOp(TfLiteInterpreterOptions* options) {
  if (options) options->registrations.has_builtin_ops = true;
}

TFLITE_C_API void TfLiteInterpreterOptionsSetOpResolverExternalWithFallback(
    TfLiteInterpreterOptions* options, const void* find_builtin_operator, FindOperator find_operator,
    const void* find_builtin_registration, FindRegistration find_registration, void* data) {
  set_resolver(options, find_builtin_operator || find_builtin_registration, {find_operator, find_registration, data});
}

TFLITE_C_API void TfLiteInterpreterOptionsSetOpResolverExternal(TfLiteInterpreterOptions* options,
                                                                const void* find_builtin, FindOperator find,
                                                                void* data) {
  set_resolver(options, find_builtin != nullptr, {find, nullptr, data});
}

TFLITE_C_API void TfLiteInterpreterOptionsSetOpResolver(TfLiteInterpreterOptions* options, const void* find_builtin,
                                                        FindRegistration find, void* data) {
  set_resolver(options, find_builtin != nullptr, {nullptr, find, data});
}

// What bindings for earlier versions of LiteRT import.

TFLITE_C_API void TfLiteInterpreterOptionsSetOpResolverV1(TfLiteInterpreterOptions* options, const void* find_builtin,
                                                          FindRegistration find, void* data) {
  set_resolver(options, find_builtin != nullptr, {nullptr, find, data, true});
}

TFLITE_C_API void TfLiteInterpreterOptionsSetOpResolverV2(TfLiteInterpreterOptions* options, const void* find_builtin,
                                                          FindRegistration find, void* data) {
  TfLiteInterpreterOptionsSetOpResolver(options, find_builtin, find, data);
}

TFLITE_C_API void TfLiteInterpreterOptionsSetOpResolverV3(TfLiteInterpreterOptions* options, const void* find_builtin,
                                                          FindRegistration find, void* data) {
  TfLiteInterpreterOptionsSetOpResolver(options, find_builtin, find, data);
}

TFLITE_C_API void TfLiteInterpreterOptionsAddRegistrationExternal(TfLiteInterpreterOptions* options,
                                                                  const Operator* added) {
  TfLiteInterpreterOptionsAddOperator(options, added);
}

TFLITE_C_API Operator* TfLiteOperatorCreateWithData(int builtin_code, const char* name, int version, void* user_data) {
  return TfLiteOperatorCreate(builtin_code, name, version, user_data);
}

TFLITE_C_API Operator* TfLiteRegistrationExternalCreate(int builtin_code, const char* name, int version) {
  return TfLiteOperatorCreate(builtin_code, name, version, nullptr);
}

TFLITE_C_API void TfLiteRegistrationExternalDelete(Operator* self) { TfLiteOperatorDelete(self); }
TFLITE_C_API int TfLiteRegistrationExternalGetBuiltInCode(const Operator* self) {
  return TfLiteOperatorGetBuiltInCode(self);
}
TFLITE_C_API void TfLiteRegistrationExternalSetInit(Operator* self, Init::Plain init) {
  TfLiteOperatorSetInit(self, init);
}
TFLITE_C_API void TfLiteRegistrationExternalSetFree(Operator* self, Free::Plain free) {
  TfLiteOperatorSetFree(self, free);
}
TFLITE_C_API void TfLiteRegistrationExternalSetPrepare(Operator* self, Step::Plain prepare) {
  TfLiteOperatorSetPrepare(self, prepare);
}
TFLITE_C_API void TfLiteRegistrationExternalSetInvoke(Operator* self, Step::Plain invoke) {
  TfLiteOperatorSetInvoke(self, invoke);
}

}  // namespace junco::litert

#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backends/delegate/abi.h"

/// One of a kernel's functions. A program gives it either in the plain form, or in one that takes its own data first.
template <typename Result, typename... Arguments>
struct TfLiteKernelFunction {
  using Plain = Result (*)(TfLiteContext*, Arguments...);
  using WithData = Result (*)(void*, TfLiteContext*, Arguments...);

  explicit operator bool() const { return plain != nullptr || with_data != nullptr; }

  /// Zero, which is null or success, if there is no function.
  Result operator()(void* data, TfLiteContext* context, Arguments... arguments) const {
    return with_data ? with_data(data, context, arguments...) : plain ? plain(context, arguments...) : Result();
  }

  Plain plain = nullptr;
  WithData with_data = nullptr;
};

/// A program's kernel for an op. The opaque context, node and tensor that it sees are the ordinary structs.
struct TfLiteOperator {
  static constexpr int custom_code = 32;

  int builtin_code = custom_code;
  std::optional<std::string> name = {};
  int version = 1;
  void* user_data = nullptr;
  TfLiteKernelFunction<void*, const char*, size_t> init = {};
  TfLiteKernelFunction<void, void*> free = {};
  TfLiteKernelFunction<TfLiteStatus, TfLiteNode*> prepare = {};
  TfLiteKernelFunction<TfLiteStatus, TfLiteNode*> invoke = {};
};

namespace junco::litert {

/// The kernels that a program has put in an interpreter's options.
struct Registrations {
  struct Entry {
    std::string name;
    int min_version;
    int max_version;
    /// As in LiteRT, a program keeps its `TfLiteOperator`, and may set its functions until an interpreter is created.
    std::variant<TfLiteOperator, const TfLiteOperator*> kernel;
  };

  /// The program's functions that find a kernel by its name and version. If it has any, `entries` are ignored.
  struct Resolver {
    const TfLiteOperator* (*find_operator)(void* data, const char* name, int version) = nullptr;
    const TfLiteRegistration* (*find_registration)(void* data, const char* name, int version) = nullptr;
    void* data = nullptr;
    bool is_v1 = false;  ///< Whether its registrations end before `registration_external`.

    explicit operator bool() const { return find_operator != nullptr || find_registration != nullptr; }
  };

  /// Whether `find` may have a kernel for some version of the op.
  bool may_have(const std::string& name) const;
  std::optional<TfLiteOperator> find(const std::string& name, int version) const;

  std::vector<Entry> entries;
  Resolver resolver;
  bool has_builtin_ops = false;
};

}  // namespace junco::litert

#include "base/strings.h"

#include "base/buffer.h"
#include "junco/dtype.h"

namespace junco {

std::shared_ptr<const std::byte> string_constant(std::vector<std::string> strings) {
  struct Owner {
    std::shared_ptr<std::byte> elements;
    std::vector<std::string> strings;
  };
  const auto owner =
      std::make_shared<Owner>(Owner{allocate_bytes(strings.size() * size_of(DType::string)), std::move(strings)});
  auto* element = reinterpret_cast<StringRef*>(owner->elements.get());
  for (const std::string& string : owner->strings) *element++ = &string;
  return {owner, owner->elements.get()};
}

}  // namespace junco

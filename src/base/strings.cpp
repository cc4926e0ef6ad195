#include "base/strings.h"

#include "base/buffer.h"

namespace junco {

std::shared_ptr<const std::byte> string_constant(std::vector<std::string> strings) {
  struct Owner {
    Buffer<StringRef> elements;
    std::vector<std::string> strings;
  };
  const auto owner = std::make_shared<Owner>(Owner{Buffer<StringRef>(strings.size()), std::move(strings)});
  for (size_t i = 0; i < owner->strings.size(); ++i) owner->elements[i] = &owner->strings[i];
  return {owner, owner->elements.bytes().get()};
}

}  // namespace junco

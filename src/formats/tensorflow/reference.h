#pragma once

#include <string_view>

namespace junco::tensorflow {

/// A node's input, taken apart. It views the text that it was made from.
struct Reference {
  explicit Reference(std::string_view spelling);

  std::string_view node;
  std::string_view result;  ///< Only inside a function.
  int index = 0;
  bool is_control = false;

  /// The position among the outputs of `node`, whose op this is.
  int output_of(std::string_view op) const { return result.empty() ? index : position_of_result(op) + index; }

 private:
  int position_of_result(std::string_view op) const;
};

}  // namespace junco::tensorflow

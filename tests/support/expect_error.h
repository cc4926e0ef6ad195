#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "junco/error.h"

namespace junco {

template <typename Action>
void expect_error(ErrorCategory category, std::string_view cause, const Action& action) {
  try {
    action();
    ADD_FAILURE() << "no error about " << cause;
  } catch (const Error& error) {
    EXPECT_EQ(error.category(), category) << error.what();
    EXPECT_NE(std::string_view(error.what()).find(cause), std::string_view::npos) << error.what();
  }
}

}  // namespace junco

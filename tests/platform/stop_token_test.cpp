#include "junco/stop_token.h"

#include <gtest/gtest.h>

#include <future>
#include <optional>

// These are the classes that builds with libc++ use.
namespace junco::portable {
namespace {

TEST(StopToken, SeesTheFirstRequestOfAnyCopyOfItsSource) {
  StopSource source;
  const StopToken token = source.get_token();
  EXPECT_FALSE(token.stop_requested());
  EXPECT_TRUE(StopSource(source).request_stop());
  EXPECT_FALSE(source.request_stop());
  EXPECT_TRUE(token.stop_requested());
  EXPECT_FALSE(StopToken().stop_requested());
}

TEST(StopToken, CallsEachLiveCallbackOnce) {
  StopSource source;
  std::string calls;
  const StopCallback early(source.get_token(), [&] { calls += "early "; });
  std::optional<StopCallback> gone(std::in_place, source.get_token(), [&] { calls += "gone "; });
  gone.reset();
  source.request_stop();
  source.request_stop();
  const StopCallback late(source.get_token(), [&] { calls += "late"; });
  EXPECT_EQ(calls, "early late");
}

TEST(StopToken, LosesNoRequestThatRacesWithACallback) {
  for (int round = 0; round < 200; ++round) {
    StopSource source;
    std::atomic<int> calls = 0;
    const std::future<bool> request = std::async(std::launch::async, [&] { return source.request_stop(); });
    const StopCallback callback(source.get_token(), [&] { ++calls; });
    request.wait();
    ASSERT_EQ(calls, 1);
  }
}

TEST(StopToken, FollowsAStandardToken) {
  std::stop_source source;
  const StopToken token = source.get_token();
  bool was_called = false;
  const StopCallback callback(token, [&] { was_called = true; });
  EXPECT_FALSE(token.stop_requested());
  source.request_stop();
  EXPECT_TRUE(token.stop_requested() && was_called);
  EXPECT_TRUE(StopToken(source.get_token()).stop_requested());
}

}  // namespace
}  // namespace junco::portable

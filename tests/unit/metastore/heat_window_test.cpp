#include "metastore/heat_window.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace shoal::metastore {
namespace {

TEST(HeavyCounts, FindsALateHeavyItemAmongManyLightOnes) {
  HeavyCounts<int> counts(16);
  for (int item = 1; item <= 9000; ++item) {
    counts.add(item, {1});
    if (item > 7000) counts.add(0, {1, 1});
  }
  const auto entries = counts.heaviest(SIZE_MAX);
  EXPECT_LE(entries.size(), 32);
  EXPECT_EQ(entries[0]->first, 0);
  EXPECT_LE(entries[0]->second.weight, 2000);
  EXPECT_GE(entries[0]->second.weight, 2000 - 11000.0 / 16);
  EXPECT_DOUBLE_EQ(entries[0]->second.extra, entries[0]->second.weight);
}

TEST(HeatWindow, HoldsTheLastMinute) {
  const auto at = [](int second) { return HeatWindow::Moment(std::chrono::seconds(second)); };
  HeatWindow window;
  for (int second = 0; second < 300; ++second)
    window.add({{{.weight = 10, .shards = {2}}}}, at(second), at(second + 1));
  const auto report = nlohmann::json::parse(window.report(at(300)));
  EXPECT_EQ(report["seconds"], 60);
  EXPECT_EQ(report["loads"].dump(), R"([["",2,600]])");

  window.add({}, at(300), at(361));
  EXPECT_TRUE(window.empty());
}

}  // namespace
}  // namespace shoal::metastore

//===- LevelsTest.cpp - Which of a module's levels a machine takes --------===//

#include "runtime/module/ModuleFile.h"

#include <gtest/gtest.h>
#include <set>

namespace pliant::runtime {
namespace {

std::string choice(std::span<const abi::Level> levels, const std::set<std::string_view> &features) {
  const std::optional<size_t> best =
      bestLevel(levels, [&](std::string_view feature) { return features.contains(feature); });
  return best ? levels[*best].name : "none";
}

TEST(Levels, AMachineTakesTheLastThatItHasEveryFeatureOf) {
  const abi::Level levels[] = {{"v3", {"avx2"}},
                               {"v3-vnni", {"avx2", "avxvnni"}},
                               {"v4", {"avx2", "avx512f"}},
                               {"v4-vnni", {"avx2", "avx512f", "avx512vnni"}},
                               {"v4-bf16", {"avx2", "avx512f", "avx512vnni", "avx512bf16"}}};
  EXPECT_EQ(choice(levels, {"avx"}), "none");
  EXPECT_EQ(choice(levels, {"avx2"}), "v3");
  EXPECT_EQ(choice(levels, {"avx2", "avxvnni"}), "v3-vnni");
  // Skylake and Zen 4 lack AVX-VNNI, which must not keep them from the levels after it.
  EXPECT_EQ(choice(levels, {"avx2", "avx512f"}), "v4");
  EXPECT_EQ(choice(levels, {"avx2", "avx512f", "avx512vnni"}), "v4-vnni");
  EXPECT_EQ(choice(levels, {"avx2", "avx512f", "avx512vnni", "avx512bf16"}), "v4-bf16");
  // A hypervisor may hide any one feature.
  EXPECT_EQ(choice(levels, {"avx2", "avxvnni", "avx512f", "avx512bf16"}), "v4");
}

} // namespace
} // namespace pliant::runtime

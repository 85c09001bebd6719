// Decides whether a test may be skipped. Every suite asks here: GoogleTest through SKIFF_NEEDS, and
// CTest and pytest through the program in main.cc.
//
// A test names what it needs, such as "cuda", "zoo" or "avx512". If this machine or this build
// lacks that, the test is skipped, unless the comma-separated list in SKIFF_REQUIRE names it too.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace skiff::needs {

// The exit status that tells CTest of a skip.
inline constexpr int kSkipped = 77;

// The words of SKIFF_REQUIRE. Throws if one is unknown.
std::vector<std::string> Required();

// Throws if SKIFF_REQUIRE forbids skipping for lack of `need`.
void CheckMaySkip(std::string_view need, const std::string& reason);

// Why a test with this need is skipped, or nothing if it can run. Throws if the need is missing but
// required, and if it is there but broken, as a module that was built and does not load is.
std::optional<std::string> ReasonToSkip(std::string_view need);

}  // namespace skiff::needs

// For the body or the SetUp of a GoogleTest case, which an exception fails.
#define SKIFF_NEEDS(need) \
  if (const auto reason = ::skiff::needs::ReasonToSkip(need)) GTEST_SKIP() << *reason

// Cases with every outcome, for test_needs.py to run. CTest does not run them itself.
#include <gtest/gtest.h>

#include <cstdlib>

#include "needs.h"

namespace {

TEST(Specimen, NeedsPaddle) { SKIFF_NEEDS("paddle"); }
TEST(Specimen, Passes) { SUCCEED(); }
TEST(Specimen, Fails) { FAIL(); }
TEST(Specimen, Crashes) { std::abort(); }

}  // namespace

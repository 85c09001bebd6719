// The main function of every GoogleTest program. It reports a skip by its exit status, and only if
// every case was skipped, because a pattern in the output could hide a failure or a crash.
#include <gmock/gmock.h>

#include <iostream>

#include "needs.h"

int main(int argc, char** argv) try {
  testing::InitGoogleMock(&argc, argv);
  skiff::needs::Required();  // A misspelt word is an error even if nothing is skipped.
  if (const int status = RUN_ALL_TESTS(); status != 0) return status;
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  if (tests.test_to_run_count() == 0) throw std::runtime_error("the filter selects no case");
  return tests.skipped_test_count() == tests.test_to_run_count() ? skiff::needs::kSkipped : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

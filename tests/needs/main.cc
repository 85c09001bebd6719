// Gives CTest and pytest the verdicts of needs.h as exit statuses: 0 to run, 77 to skip, 1 to fail.
//
// Usage: needs NEED... [-- COMMAND...]    checks the needs, and then becomes the command
//        needs --required                 checks all that SKIFF_REQUIRE names
//        needs --lacks REASON NEED...     judges a skip whose reason the caller has found
//        needs --isa                      prints the instruction set that the engine chooses
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "backends/cpu/host.h"
#include "base/check.h"
#include "needs.h"

namespace skiff::needs {
namespace {

int Skip(std::string_view reason) {
  fmt::print("skipped: {}\n", reason);
  return kSkipped;
}

int CheckAll(const std::vector<std::string>& needs) {
  // SKIFF_ISA is only a cap, so a test that is named for it could pass on narrower kernels.
  const char* cap = std::getenv("SKIFF_ISA");
  std::optional<std::string> skip;
  for (const std::string& need : needs) {
    if (const auto reason = ReasonToSkip(need)) {
      skip = reason;
    } else if (cap != nullptr && need == cap) {
      const std::string_view isa = cpu::ThisHost().isa;
      Check(isa == need, "this CPU has {}, but the engine chooses {}", need, isa);
    }
  }
  return skip ? Skip(*skip) : 0;
}

int Run(std::span<char*> arguments) {
  const std::vector<std::string> required = Required();
  const std::string_view first = arguments.empty() ? "" : arguments[0];
  if (first == "--required") return CheckAll(required);
  if (first == "--isa") {
    fmt::print("{}\n", cpu::ThisHost().isa);
    return 0;
  }
  if (first == "--lacks" && arguments.size() > 1) {
    for (const char* need : arguments.subspan(2)) CheckMaySkip(need, arguments[1]);
    return Skip(arguments[1]);
  }
  const auto dashes = std::ranges::find(arguments, std::string_view("--"));
  const int status = CheckAll({arguments.begin(), dashes});
  if (status != 0 || arguments.end() - dashes < 2) return status;
  execvp(dashes[1], &dashes[1]);
  Fail("cannot run {}", dashes[1]);
}

}  // namespace
}  // namespace skiff::needs

int main(int argc, char** argv) try {
  return skiff::needs::Run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

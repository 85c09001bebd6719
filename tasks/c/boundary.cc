#include "c/boundary.h"

#include <array>
#include <cstdio>
#include <exception>
#include <new>

#include "base/os/thread_exit.h"

namespace skiff::tasks {
namespace {

// Recording a failure must not allocate, since it may be a lack of memory.
thread_local std::array<char, 2048> last_error = {};

SkiffStatus Record(SkiffStatus status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

}  // namespace

SkiffStatus ReportFailure() {
  try {
    throw;
  } catch (const StoppedByCaller& error) {
    return Record(kSkiffStopped, error.what());
  } catch (const LimitError& error) {
    return Record(kSkiffOverLimit, error.what());
  } catch (const std::bad_alloc&) {
    return Record(kSkiffError, "there is not enough memory");
  } catch (const std::exception& error) {
    return Record(kSkiffError, error.what());
  } catch (const os::ThreadExit&) {
    throw;  // This is how a cancelled thread ends, in C too.
  } catch (...) {
    return Record(kSkiffError, "one of the caller's functions has thrown");
  }
}

}  // namespace skiff::tasks

const char* SkiffLastError() { return skiff::tasks::last_error.data(); }

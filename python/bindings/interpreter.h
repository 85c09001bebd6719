// Runs native work without the GIL, in a way that lets Ctrl-C end it and lets the interpreter exit
// while a daemon thread is inside it.
#pragma once

#include <functional>

#include "base/os/thread_exit.h"

namespace skiff::python {

// Call this once, when the module is imported.
void WatchInterpreter();

// If a signal's handler raises during `work`, this throws that exception in place of Skiff's error.
void WithoutGil(const std::function<void()>& work);
// This is the `should_stop` of loads and sessions. It runs the handlers of pending signals.
bool IsInterrupted();

[[noreturn]] void SleepForEver();

// An exiting interpreter ends any thread that asks for the GIL by unwinding its stack, and that
// aborts the process in the first `noexcept` frame. So around a call that may take the GIL, this
// puts such a thread to sleep instead.
template <typename Call>
[[gnu::noinline]] decltype(auto) SleepingIfExiting(const Call& call) try {
  return call();
} catch (const os::ThreadExit&) {
  SleepForEver();
}

}  // namespace skiff::python

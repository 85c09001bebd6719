#include "interpreter.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "base/os/threads.h"
#include "bindings.h"
#include "skiff/error.h"

namespace skiff::python {
namespace {

std::atomic<uint64_t> main_thread;  // Only this thread handles signals.
std::atomic<int> calls_without_gil;
std::atomic<bool> has_exited;

// These describe the current thread while it is inside WithoutGil.
thread_local PyThreadState* saved_state = nullptr;
thread_local int own_calls = 0;

void TakeGil(PyThreadState* state) {
  SleepingIfExiting([state] { PyEval_RestoreThread(state); });
}

class Unlocked {
 public:
  Unlocked() {
    ++calls_without_gil;
    ++own_calls;
    outer_ = std::exchange(saved_state, PyEval_SaveThread());
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    --own_calls;
    --calls_without_gil;
    if (has_exited) SleepForEver();
    TakeGil(std::exchange(saved_state, outer_));
  }

 private:
  PyThreadState* outer_;  // A signal's handler may itself call a model.
};

// The process is about to destroy its static objects, which daemon threads may still be reading.
void StopDaemonThreads() {
  has_exited = true;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (calls_without_gil > own_calls && std::chrono::steady_clock::now() < end)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

void WatchInterpreter() {
  has_exited = false;  // A program that embeds Python may start it again.
  main_thread =
      nb::cast<uint64_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  os::OnFork(nullptr, nullptr, [] {
    main_thread = PyThread_get_thread_ident();
    calls_without_gil = own_calls;
  });
  Py_AtExit(StopDaemonThreads);
}

void WithoutGil(const std::function<void()>& work) try {
  const Unlocked unlocked;
  work();
} catch (const Error&) {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  throw;
}

bool IsInterrupted() {
  if (has_exited) return true;
  if (saved_state == nullptr || PyThread_get_thread_ident() != main_thread) return false;
  TakeGil(saved_state);
  const bool has_raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  return has_raised;
}

void SleepForEver() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace skiff::python

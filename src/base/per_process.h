// Keeping objects that own threads usable across fork(). It copies an object but not its threads,
// so the child can neither use nor destroy the copy.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>

#include "base/os/threads.h"

namespace skiff {

// The count grows in each child process. Unlike getpid, it costs no system call.
inline int ForkCount() {
  static std::atomic<int> count = 0;
  [[maybe_unused]] static const bool is_watching = [] {
    os::OnFork(nullptr, nullptr, [] { ++count; });
    return true;
  }();
  return count;
}

// Owns an object that has threads. A forked child abandons its copy and makes a new one.
template <typename T>
class PerProcess {
 public:
  explicit PerProcess(std::function<std::unique_ptr<T>()> make)
      : make_(std::move(make)), object_(make_()) {}
  ~PerProcess() { AbandonIfForked(); }

  T* operator->() {
    AbandonIfForked();
    if (!object_) object_ = make_();
    return object_.get();
  }

 private:
  void AbandonIfForked() {
    const int forks = ForkCount();
    if (std::exchange(forks_, forks) != forks) std::ignore = object_.release();
  }

  int forks_ = ForkCount();
  std::function<std::unique_ptr<T>()> make_;
  std::unique_ptr<T> object_;
};

}  // namespace skiff

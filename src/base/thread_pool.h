// A thread pool that forks and joins in a fraction of a microsecond, so that even small layers gain
// from threads.
//
// Each thread's work queue gets a range of consecutive parts, so the thread meets the data that it
// left in its cache in the previous layer. A thread that finishes steals parts from the other
// queues, so one that the system has paused holds nobody up. Workers spin briefly between jobs, and
// then sleep.
//
// Linux may wake a worker on the core of another, and leave it there although a core is idle. Every
// job then takes twice as long. So a worker that finds itself there moves, but is not pinned.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "base/memory.h"

namespace skiff {

class ThreadPool {
 public:
  using Job = std::function<void(int64_t part, int thread)>;

  // The calling thread is one of `threads`, as number 0. The default spin is longer than nearly
  // every serial step of a model, and short enough that an idle one costs nothing.
  explicit ThreadPool(int threads, double spin_seconds = 500e-6);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // A single part runs on the calling thread, and only then may the job throw. If the calling
  // thread's deadline (limits.h) passes, the parts that are left are skipped, and Run throws.
  void Run(int64_t parts, const Job& job);
  // A long part asks this now and then, and returns early if it is true.
  bool IsCancelled(int thread);

 private:
  // All that a worker needs of a job lies in one cache line, which it shares with no other worker.
  struct alignas(kAlignment) WorkQueue {
    std::atomic<uint64_t> parts;  // The low half is the next part, and the high half is the end.
    std::atomic<int64_t> unfinished;
    const Job* job;
    std::atomic<bool> has_spare_parts;  // Whether the job has more parts than threads.
  };

  void Share(int64_t parts, const Job& job);
  void Serve(int thread);
  // Runs parts from a queue until it is empty, and returns whether there were any.
  bool Drain(size_t queue, int thread);
  bool Steal(int thread);
  // Returns whether the thread's core is also that of a thread with a lower number.
  bool NoteCore(int thread);
  void MoveToFreeCore(int thread);
  void Stop();

  double spin_seconds_;
  std::vector<WorkQueue> queues_;
  std::vector<std::thread> workers_;
  // The core on which each thread was last seen, or -1. It is empty if they cannot each have one.
  std::vector<std::atomic<int>> cores_;
  alignas(kAlignment) std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarm_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> cancelled_ = false;
  std::exception_ptr cancellation_;  // Only the calling thread touches this.
};

}  // namespace skiff

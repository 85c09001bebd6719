// Runs one model for many callers, and merges their requests into batches.
//
// A request never waits for company: it joins a batch only if it was already waiting for the
// device. The callers' own threads do the work, with helpers that last no longer than a call, so an
// idle batcher has no thread to wake, to stop, or to lose in a fork.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "run/slots.h"
#include "skiff/session.h"

namespace skiff::tasks {

// What a batch runs on. A lane serves one batch at a time.
struct Lane {
  Session session;
  std::vector<Tensor> inputs = {};  // They are kept so that their memory serves again.
};

// A user of the batcher derives from this, and adds its inputs and a place for the answer.
struct Request {
  std::vector<int64_t> shape;  // Only requests in which this is equal share a batch.
  int64_t cost = 1;
};

struct BatchPolicy {
  // The costs in a batch add up to no more than this. With zero, each request runs alone.
  int64_t budget = 0;
  // On a CPU, the threads of a batch that has company. One that is alone takes all.
  int threads = 1;
  size_t memory_limit = 0;  // As in SessionOptions, for each batch.
};

// Whether the model's time goes to a device that gains from batches, and not to the CPU.
bool RunsOnDevice(const Options& options);
// Returns the slots for a model: one for each of its threads, or a few streams of its device.
std::shared_ptr<Slots> MakeSlots(const Model& model);

class Batcher {
 public:
  using RunBatch = std::function<void(Lane&, std::span<Request* const>)>;

  // Models on a CPU that are stages of one pipeline should share their slots.
  Batcher(Model model, std::shared_ptr<Slots> slots, BatchPolicy policy, RunBatch run);

  const Model& model() const { return model_; }

  // Returns when all have run. If a batch throws, its requests run again one by one, so that only
  // the call with the bad one fails.
  void Run(const Call& call, std::span<Request* const> requests) const;

 private:
  struct Caller;
  struct OwnedLane;
  struct Queued {
    Request* request;
    Caller* caller;
  };

  void Work(Caller& caller) const;
  std::vector<Queued> TakeBatch(Caller& caller) const;
  void TryStartHelper(Caller& caller) const;
  void RunAndReport(std::span<const Queued> batch, int threads) const;
  void RunOnLane(std::span<const Queued> batch, int threads) const;
  void Abandon(Caller& caller, const std::exception_ptr& error) const;

  Model model_;
  std::shared_ptr<Slots> slots_;
  BatchPolicy policy_;
  RunBatch run_;
  mutable std::mutex mutex_;
  mutable std::list<Queued> queue_;
  mutable std::list<std::shared_ptr<OwnedLane>> idle_;
};

}  // namespace skiff::tasks

// Tells a race between threads that share a predictor from an orderly hand-over. A thread that sets
// a value has a claim on it until it is used, by whichever thread. If another thread replaces the
// value before that, the first has lost it, and gets an error instead of the other's value.
#pragma once

#include <memory>
#include <vector>

namespace paddle_infer::detail {

// Unlike std::thread::id, this is never reused, and tells when its thread has ended.
class Thread {
 public:
  static Thread Current();

  // By default it is no thread, which counts as one that has ended.
  Thread() = default;
  bool has_ended() const { return life_.expired(); }
  bool operator==(const Thread& other) const {
    return !life_.owner_before(other.life_) && !other.life_.owner_before(life_);
  }

 private:
  std::weak_ptr<const void> life_;
};

class Claim {
 public:
  // The value changes, on behalf of `thread`. Any other thread with a claim loses it.
  void Replace(const Thread& thread);
  // The current thread sets the value to what it already is.
  void Join();
  // The value has been used, by the current thread or on behalf of another.
  void Settle();

  bool IsHeld(const Thread& thread) const;
  // Tells whether the current thread has lost its value. Having been told, it is clear of the loss
  // from the next change on.
  bool IsLost();
  void Forgive(const Thread& thread);

 private:
  struct Loser {
    Thread thread;
    bool was_told = false;
  };

  std::vector<Thread> holders_;
  std::vector<Loser> losers_;
};

}  // namespace paddle_infer::detail

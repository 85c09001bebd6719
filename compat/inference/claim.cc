#include "claim.h"

#include <algorithm>

namespace paddle_infer::detail {

Thread Thread::Current() {
  // A client's own destructors may use a predictor after those of this thread have run.
  thread_local bool is_ending = false;
  struct Life {
    ~Life() { is_ending = true; }
    std::shared_ptr<const void> token = std::make_shared<char>();
  };
  Thread thread;
  if (is_ending) return thread;
  thread_local const Life life;
  thread.life_ = life.token;
  return thread;
}

void Claim::Replace(const Thread& thread) {
  std::erase_if(losers_, [&](const Loser& loser) {
    return loser.was_told || loser.thread == thread || loser.thread.has_ended();
  });
  for (const Thread& holder : holders_) {
    if (holder != thread && !holder.has_ended()) losers_.push_back({holder});
  }
  holders_.assign(1, thread);
}

void Claim::Join() {
  const Thread thread = Thread::Current();
  Forgive(thread);
  std::erase_if(holders_, [](const Thread& holder) { return holder.has_ended(); });
  if (!IsHeld(thread)) holders_.push_back(thread);
}

void Claim::Settle() {
  if (!holders_.empty() && std::erase(holders_, Thread::Current()) == 0) holders_.clear();
}

bool Claim::IsHeld(const Thread& thread) const {
  return std::ranges::find(holders_, thread) != holders_.end();
}

bool Claim::IsLost() {
  if (losers_.empty()) return false;
  const auto loser = std::ranges::find(losers_, Thread::Current(), &Loser::thread);
  if (loser == losers_.end()) return false;
  loser->was_told = true;
  return true;
}

void Claim::Forgive(const Thread& thread) {
  std::erase_if(losers_, [&](const Loser& loser) { return loser.thread == thread; });
}

}  // namespace paddle_infer::detail

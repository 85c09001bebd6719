#include "run/batcher.h"

#include <atomic>
#include <future>
#include <thread>

#include "lookup.h"
#include "skiff/error.h"

namespace skiff::tasks {
namespace {

using testing::ElementsAre;

struct Number : Request {
  Number(int value, int64_t kind) : Request{{kind}}, value(value) {}
  int value;
  int doubled = 0;
};

// Doubles numbers, and refuses negative ones. The batch that holds 0 waits until it is let go.
class Doubler {
 public:
  Doubler(int slots, int64_t budget)
      : slots_(std::make_shared<Slots>(slots)),
        batcher_(Model::Load(lookup::kFolder), slots_, {budget},
                 [this](Lane&, std::span<Request* const> batch) { RunBatch(batch); }) {}

  int Run(int value, int64_t kind = 0, const ShouldStop& should_stop = {}) const {
    Number number(value, kind);
    batcher_.Run(Call(should_stop), std::array<Request*, 1>{&number});
    return number.doubled;
  }

  // Returns once the call is known to wait, since only then is it asked whether to stop twice.
  std::future<int> Start(int value, int64_t kind = 0) const {
    const auto asked = std::make_shared<std::atomic<int>>(0);
    auto result = std::async(std::launch::async,
                             [=, this] { return Run(value, kind, [=] { return ++*asked < 0; }); });
    while (*asked < 2) std::this_thread::yield();
    return result;
  }

  const Batcher& batcher() const { return batcher_; }
  void LetGo() { gate_.set_value(); }
  const std::vector<std::vector<int>>& batches() const { return batches_; }

 private:
  void RunBatch(std::span<Request* const> batch) {
    std::vector<int> values;
    for (Request* request : batch) {
      auto& number = static_cast<Number&>(*request);
      if (number.value == 0) gate_.get_future().wait();
      if (number.value < 0) throw Error("negative");
      number.doubled = 2 * number.value;
      values.push_back(number.value);
    }
    const std::lock_guard lock(mutex_);
    batches_.push_back(values);
  }

  std::shared_ptr<Slots> slots_;
  Batcher batcher_;
  std::promise<void> gate_;
  std::mutex mutex_;
  std::vector<std::vector<int>> batches_;
};

TEST(Batcher, MergesWhatWaitsByShapeWithinItsBudget) {
  Doubler doubler(1, 2);
  std::array results = {doubler.Start(0), doubler.Start(1), doubler.Start(2, 7), doubler.Start(3),
                        doubler.Start(4)};
  doubler.LetGo();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(results[i].get(), 2 * i);
  EXPECT_THAT(doubler.batches(),
              ElementsAre(ElementsAre(0), ElementsAre(1, 3), ElementsAre(2), ElementsAre(4)));
}

TEST(Batcher, ABadRequestFailsAlone) {
  Doubler doubler(1, 8);
  std::array results = {doubler.Start(0), doubler.Start(1), doubler.Start(-1), doubler.Start(3)};
  doubler.LetGo();
  EXPECT_EQ(results[1].get(), 2);
  EXPECT_ERROR(results[2].get(), "negative");
  EXPECT_EQ(results[3].get(), 6);
}

TEST(Batcher, ACallThatWaitsCanBeStopped) {
  Doubler doubler(1, 8);
  std::future<int> first = doubler.Start(0);
  int asked = 0;
  EXPECT_ERROR(doubler.Run(1, 0, [&] { return ++asked == 2; }), "stopped");
  doubler.LetGo();
  EXPECT_EQ(first.get(), 0);
  EXPECT_EQ(doubler.Run(2), 4);
  EXPECT_THAT(doubler.batches(), ElementsAre(ElementsAre(0), ElementsAre(2)));
}

TEST(Batcher, ACallWhoseStopFunctionThrowsLeavesTheQueue) {
  Doubler doubler(1, 8);
  std::future<int> first = doubler.Start(0);
  int asked = 0;
  EXPECT_ERROR(doubler.Run(1, 0, [&] { return ++asked == 2 ? throw Error("hung up") : false; }),
               "hung up");
  doubler.LetGo();
  EXPECT_EQ(first.get(), 0);
  EXPECT_EQ(doubler.Run(2), 4);
  EXPECT_THAT(doubler.batches(), ElementsAre(ElementsAre(0), ElementsAre(2)));
}

TEST(Batcher, ServesManyCallersWithManyRequests) {
  Doubler doubler(3, 5);
  const auto call = [&](int caller) {
    for (int round = 0; round < 50; ++round) {
      const bool fails = (caller + round) % 7 == 0;
      std::vector<Number> numbers;
      std::vector<Request*> requests;
      numbers.reserve(round);
      requests.reserve(round);
      for (int i = 0; i < round; ++i)
        requests.push_back(
            &numbers.emplace_back(fails && i == round / 2 ? -1 : 100 * caller + i + 1, i % 3));
      if (fails && round > 0) {
        EXPECT_ERROR(doubler.batcher().Run(Call(), requests), "negative");
        continue;
      }
      doubler.batcher().Run(Call(), requests);
      for (const Number& number : numbers) EXPECT_EQ(number.doubled, 2 * number.value);
    }
  };
  std::array<std::jthread, 6> callers;
  for (int caller = 0; caller < 6; ++caller) callers[caller] = std::jthread(call, caller);
}

}  // namespace
}  // namespace skiff::tasks

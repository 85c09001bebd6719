#include <gmock/gmock.h>

#include <thread>

#include "base/affinity.h"

namespace skiff {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A phone with one prime core, three big ones and four little ones.
constexpr Core kPhone[] = {{7, 0}, {4, 1}, {5, 1}, {6, 1}, {0, 2}, {1, 2}, {2, 2}, {3, 2}};

std::vector<int> AllowedIds() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<int> ids;
  for (int id = 0; id < CPU_SETSIZE; ++id) {
    if (CPU_ISSET(id, &allowed)) ids.push_back(id);
  }
  return ids;
}

TEST(Cores, AreChosenByKind) {
  EXPECT_THAT(ChooseCores(kPhone, Cores::kBig, 2), ElementsAre(7, 4, 5, 6));
  EXPECT_THAT(ChooseCores(kPhone, Cores::kLittle, 8), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(ChooseCores(kPhone, Cores::kFastest, 1), ElementsAre(7));
  EXPECT_THAT(ChooseCores(kPhone, Cores::kFastest, 2), ElementsAre(7, 4, 5, 6));
  EXPECT_THAT(ChooseCores(kPhone, Cores::kFastest, 5), IsEmpty());
  EXPECT_THAT(ChooseCores(kPhone, Cores::kAny, 2), IsEmpty());
}

TEST(Cores, OfOneKindAreNotBound) {
  for (const Cores wanted : {Cores::kBig, Cores::kLittle, Cores::kFastest}) {
    EXPECT_THAT(ChooseCores(std::span(kPhone).last(4), wanted, 2), IsEmpty());
    EXPECT_THAT(ChooseCores({}, wanted, 2), IsEmpty());
  }
}

TEST(Cores, StayWithNewThreadsAndAreGivenBackToTheCaller) {
  const std::vector<int> before = AllowedIds();
  const std::vector<int> last = {before.back()};
  std::vector<int> of_worker;
  {
    const PinnedThread pinned(last);
    EXPECT_EQ(AllowedIds(), last);
    std::thread([&] { of_worker = AllowedIds(); }).join();
  }
  EXPECT_EQ(of_worker, last);
  EXPECT_EQ(AllowedIds(), before);

  const PinnedThread switched_off(std::vector{CPU_SETSIZE - 1});
  EXPECT_EQ(AllowedIds(), before);
}

}  // namespace
}  // namespace skiff

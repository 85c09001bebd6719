#include "runtime/arena_plan.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <set>
#include <utility>
#include <vector>

#include "base/integer.h"

namespace skiff::runtime {
namespace {

// The free ranges of an arena that has no end.
class Gaps {
 public:
  int64_t Take(int64_t bytes) {
    const auto gap = Find(bytes);
    if (gap == by_offset_.end()) return std::exchange(top_, CheckedAdd(top_, bytes));
    const auto [offset, size] = *gap;
    Remove(gap);
    if (size > bytes) Add(offset + bytes, size - bytes);
    return offset;
  }

  void Free(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      Remove(after);
    }
    if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      if (const auto before = std::prev(next); before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        Remove(before);
      }
    }
    if (offset + bytes == top_)
      top_ = offset;
    else
      Add(offset, bytes);
  }

 private:
  using Gap = std::pmr::map<int64_t, int64_t>::iterator;

  // The lowest addresses are still in the cache, so they are reused first. Among very many gaps,
  // the smallest that fits is quicker to find.
  Gap Find(int64_t bytes) {
    constexpr size_t kMostToScan = 64;
    if (by_offset_.size() <= kMostToScan)
      return std::ranges::find_if(by_offset_, [&](const auto& gap) { return gap.second >= bytes; });
    const auto smallest = by_size_.lower_bound({bytes, 0});
    return smallest == by_size_.end() ? by_offset_.end() : by_offset_.find(smallest->second);
  }
  void Add(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void Remove(Gap gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::pmr::monotonic_buffer_resource nodes_;
  std::pmr::map<int64_t, int64_t> by_offset_{&nodes_};
  std::pmr::set<std::pair<int64_t, int64_t>> by_size_{&nodes_};
  int64_t top_ = 0;  // All above it is free.
};

}  // namespace

int64_t PlanArena(std::span<ArenaBlock> blocks, int64_t alignment) {
  std::vector<ArenaBlock*> births;
  for (ArenaBlock& block : blocks) {
    if (block.bytes > 0) births.push_back(&block);
  }
  std::vector<ArenaBlock*> deaths = births;
  std::ranges::stable_sort(births, {}, &ArenaBlock::first_step);
  std::ranges::sort(deaths, {}, &ArenaBlock::last_step);

  const auto room_of = [&](const ArenaBlock* block) {
    return CheckedAdd(block->bytes, alignment - 1) / alignment * alignment;
  };
  Gaps gaps;
  int64_t size = 0;
  auto next_death = deaths.begin();
  for (ArenaBlock* block : births) {
    for (; (*next_death)->last_step < block->first_step; ++next_death)
      gaps.Free((*next_death)->offset, room_of(*next_death));
    block->offset = gaps.Take(room_of(block));
    size = std::max(size, block->offset + room_of(block));
  }
  return size;
}

}  // namespace skiff::runtime

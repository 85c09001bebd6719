// The flag by which any thread ends the calls that were given it.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

namespace skiff::python {

class Stop {
 public:
  explicit Stop(const Stop* parent) {
    if (parent != nullptr) flags_ = parent->flags_;
    flags_.push_back(std::make_shared<std::atomic<bool>>(false));
  }

  void Set() { *flags_.back() = true; }
  bool IsSet() const {
    return std::ranges::any_of(flags_, [](const auto& flag) { return flag->load(); });
  }

 private:
  std::vector<std::shared_ptr<std::atomic<bool>>> flags_;  // Its own comes after its ancestors'.
};

}  // namespace skiff::python

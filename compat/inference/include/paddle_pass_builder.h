// The list of Paddle's passes, which clients get from Config::pass_builder and edit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace paddle {

// The list starts empty, and Skiff's own rewrites do not consult it.
class PaddlePassBuilder {
 public:
  const std::vector<std::string>& AllPasses() const { return passes_; }
  void SetPasses(const std::vector<std::string>& passes) { passes_ = passes; }
  void ClearPasses() { passes_.clear(); }
  void AppendPass(const std::string& name) { passes_.push_back(name); }
  void InsertPass(size_t index, const std::string& name) {
    passes_.insert(passes_.begin() + std::min(index, passes_.size()), name);
  }
  void DeletePass(size_t index) {
    if (index < passes_.size()) passes_.erase(passes_.begin() + index);
  }
  void DeletePass(const std::string& name) {
    passes_.erase(std::remove(passes_.begin(), passes_.end(), name), passes_.end());
  }
  void TurnOnDebug() {}
  std::string DebugString() const {
    std::string text;
    for (const std::string& name : passes_) text += name + '\n';
    return text;
  }

 private:
  std::vector<std::string> passes_;
};

using PassStrategy = PaddlePassBuilder;

}  // namespace paddle

#pragma once

#include <list>
#include <map>
#include <string>

#include "paddle/fluid/framework/lod_tensor.h"

namespace paddle::framework {

// It holds a LoDTensor.
class Variable {
 public:
  template <typename T>
  T* GetMutable() {
    return &tensor_;
  }
  template <typename T>
  const T& Get() const {
    return tensor_;
  }

 private:
  LoDTensor tensor_;
};

class Scope {
 public:
  Scope() = default;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // A child, which lives as long as this scope.
  Scope& NewScope() const {
    Scope& child = children_.emplace_back();
    child.parent_ = this;
    return child;
  }
  // Made here if it is not here yet. Operators make their results in a scope that they get as
  // const.
  Variable* Var(const std::string& name) const { return &variables_[name]; }
  // Here or in an ancestor; null if there is none.
  Variable* FindVar(const std::string& name) const {
    const auto found = variables_.find(name);
    if (found != variables_.end()) return &found->second;
    return parent_ != nullptr ? parent_->FindVar(name) : nullptr;
  }

 private:
  const Scope* parent_ = nullptr;
  mutable std::map<std::string, Variable> variables_;
  mutable std::list<Scope> children_;
};

}  // namespace paddle::framework

// Paddle's Scope, which holds the named tensors that operators read and write.
#pragma once

#include <list>
#include <map>
#include <string>

#include "paddle/fluid/framework/lod_tensor.h"

namespace paddle::framework {

// A variable always holds a LoDTensor.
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

  // Makes a child scope, which lives as long as this one.
  Scope& NewScope() const {
    Scope& child = children_.emplace_back();
    child.parent_ = this;
    return child;
  }
  // Makes the variable if this scope lacks it. The method is const because operators make their
  // results in a const scope.
  Variable* Var(const std::string& name) const { return &variables_[name]; }
  // Searches this scope and its ancestors. Returns null if none has the variable.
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

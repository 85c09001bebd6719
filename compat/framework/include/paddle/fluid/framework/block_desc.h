// Paddle's BlockDesc, which holds the operators and variables of one block of a program.
#pragma once

#include "paddle/fluid/framework/op_desc.h"
#include "paddle/fluid/framework/var_desc.h"

namespace paddle::framework {

class ProgramDesc;

// Edits a block's message. As in Paddle, the edits reach the message when Proto is called.
class SKIFF_API BlockDesc {
 public:
  BlockDesc(ProgramDesc* program, proto::BlockDesc* desc);

  int ID() const { return desc_->idx(); }
  int Parent() const { return desc_->parent_idx(); }
  ProgramDesc* Program() const { return program_; }

  OpDesc* AppendOp() { return &ops_.emplace_back(this); }
  size_t OpSize() const { return ops_.size(); }
  OpDesc* Op(int index) { return &ops_.at(index); }
  // Declares the variable if it is new.
  VarDesc* Var(const std::string& name) { return &vars_.try_emplace(name, name).first->second; }
  bool HasVar(const std::string& name) const { return vars_.count(name) > 0; }

  proto::BlockDesc* Proto();

 private:
  ProgramDesc* program_;
  proto::BlockDesc* desc_;
  std::deque<OpDesc> ops_;
  std::map<std::string, VarDesc> vars_;
};

}  // namespace paddle::framework

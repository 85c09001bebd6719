// Paddle's ProgramDesc, which holds the blocks of a program that is built by hand.
#pragma once

#include "paddle/fluid/framework/block_desc.h"

namespace paddle::framework {

class SKIFF_API ProgramDesc {
 public:
  // The program starts with one empty block.
  ProgramDesc();
  ProgramDesc(const ProgramDesc&) = delete;
  ProgramDesc& operator=(const ProgramDesc&) = delete;

  BlockDesc* AppendBlock(const BlockDesc& parent);
  BlockDesc* MutableBlock(size_t index) { return &blocks_.at(index); }
  const BlockDesc& Block(size_t index) const { return blocks_.at(index); }
  size_t Size() const { return blocks_.size(); }

  proto::ProgramDesc* Proto();

 private:
  proto::ProgramDesc desc_;
  std::deque<BlockDesc> blocks_;
};

}  // namespace paddle::framework

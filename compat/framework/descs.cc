// Implements OpDesc, BlockDesc and ProgramDesc, with which clients build a program by hand.
#include <algorithm>

#include "paddle/fluid/framework/program_desc.h"
#include "skiff/error.h"

namespace paddle::framework {
namespace {

template <typename Map>
const typename Map::mapped_type& Named(const Map& map, const std::string& name,
                                       const std::string& type) {
  const auto found = map.find(name);
  if (found == map.end()) throw skiff::Error("the operator " + type + " has no '" + name + "'");
  return found->second;
}

}  // namespace

const std::vector<std::string>& OpDesc::Input(const std::string& slot) const {
  return Named(desc_.inputs, slot, Type());
}
const std::vector<std::string>& OpDesc::Output(const std::string& slot) const {
  return Named(desc_.outputs, slot, Type());
}
const Attribute& OpDesc::GetAttr(const std::string& name) const {
  return Named(desc_.attrs, name, Type());
}

void OpDesc::SetBlockAttr(const std::string& name, BlockDesc* block) {
  desc_.attrs[name] = BlockIndex{block->ID()};
  sub_block_ = block;
}

BlockDesc::BlockDesc(ProgramDesc* program, proto::BlockDesc* desc)
    : program_(program), desc_(desc) {
  for (const proto::VarDesc& var : desc->vars()) vars_.try_emplace(var.name, var);
  for (const proto::OpDesc& op : desc->ops()) ops_.emplace_back(op, this);
}

proto::BlockDesc* BlockDesc::Proto() {
  // Operators and variables that were added to the message directly stay, unless this object has
  // its own version of them.
  if (!ops_.empty()) desc_->clear_ops();
  for (const OpDesc& op : ops_) *desc_->add_ops() = *op.Proto();
  for (const proto::VarDesc& var : desc_->vars()) vars_.try_emplace(var.name, var);
  desc_->clear_vars();
  for (auto& entry : vars_) *desc_->add_vars() = *entry.second.Proto();
  return desc_;
}

ProgramDesc::ProgramDesc() { blocks_.emplace_back(this, desc_.add_blocks()); }

BlockDesc* ProgramDesc::AppendBlock(const BlockDesc& parent) {
  proto::BlockDesc* block = desc_.add_blocks();
  block->set_idx(desc_.blocks_size() - 1);
  block->set_parent_idx(parent.ID());
  return &blocks_.emplace_back(this, block);
}

proto::ProgramDesc* ProgramDesc::Proto() {
  std::ranges::for_each(blocks_, &BlockDesc::Proto);
  return &desc_;
}

}  // namespace paddle::framework

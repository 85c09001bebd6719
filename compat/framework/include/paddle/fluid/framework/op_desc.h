// Paddle's OpDesc, which describes one operator: its type, operands, results and attributes.
#pragma once

#include <utility>

#include "paddle/fluid/framework/framework.pb.h"

namespace paddle::framework {

class BlockDesc;

class SKIFF_API OpDesc {
 public:
  explicit OpDesc(BlockDesc* /*block*/ = nullptr) {}
  OpDesc(proto::OpDesc desc, BlockDesc* /*block*/) : desc_(std::move(desc)) {}

  const std::string& Type() const { return desc_.type; }
  void SetType(const std::string& type) { desc_.type = type; }
  const std::vector<std::string>& Input(const std::string& slot) const;
  void SetInput(const std::string& slot, const std::vector<std::string>& names) {
    desc_.inputs[slot] = names;
  }
  const std::vector<std::string>& Output(const std::string& slot) const;
  void SetOutput(const std::string& slot, const std::vector<std::string>& names) {
    desc_.outputs[slot] = names;
  }

  bool HasAttr(const std::string& name) const { return desc_.attrs.count(name) > 0; }
  const Attribute& GetAttr(const std::string& name) const;
  void SetAttr(const std::string& name, const Attribute& value) { desc_.attrs[name] = value; }
  // The block must live until the operator has been created.
  void SetBlockAttr(const std::string& name, BlockDesc* block);

  proto::OpDesc* Proto() { return &desc_; }
  const proto::OpDesc* Proto() const { return &desc_; }
  // Returns null if the operator has no block.
  BlockDesc* SubBlock() const { return sub_block_; }

 private:
  proto::OpDesc desc_;
  BlockDesc* sub_block_ = nullptr;
};

}  // namespace paddle::framework

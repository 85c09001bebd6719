// The messages of a program, with the part of protobuf's interface that building one by hand needs.
// They serialise as Paddle's do.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "skiff/export.h"

namespace paddle::framework {

struct BlockIndex {
  int value = 0;
};
using Attribute =
    std::variant<int, float, std::string, std::vector<int>, std::vector<float>,
                 std::vector<std::string>, bool, BlockIndex, int64_t, std::vector<int64_t>>;
using AttributeMap = std::map<std::string, Attribute>;
using VariableNameMap = std::map<std::string, std::vector<std::string>>;

namespace proto {

struct VarType {
  enum Type {
    BOOL = 0,
    INT16 = 1,
    INT32 = 2,
    INT64 = 3,
    FP16 = 4,
    FP32 = 5,
    FP64 = 6,
    LOD_TENSOR = 7,
    FEED_MINIBATCH = 9,
    FETCH_LIST = 10,
    UINT8 = 20,
    INT8 = 21,
    BF16 = 22,
  };
};

struct VarDesc {
  std::string name;
  VarType::Type type = VarType::LOD_TENSOR;
  VarType::Type data_type = VarType::FP32;
  std::vector<int64_t> shape;
  bool persistable = false;
};

struct OpDesc {
  std::string type;
  VariableNameMap inputs;
  VariableNameMap outputs;
  AttributeMap attrs;
};

class SKIFF_API BlockDesc {
 public:
  int idx() const { return idx_; }
  void set_idx(int idx) { idx_ = idx; }
  int parent_idx() const { return parent_idx_; }
  void set_parent_idx(int idx) { parent_idx_ = idx; }

  VarDesc* add_vars() { return &vars_.emplace_back(); }
  const std::deque<VarDesc>& vars() const { return vars_; }
  int vars_size() const { return static_cast<int>(vars_.size()); }
  void clear_vars() { vars_.clear(); }
  OpDesc* add_ops() { return &ops_.emplace_back(); }
  const std::deque<OpDesc>& ops() const { return ops_; }
  int ops_size() const { return static_cast<int>(ops_.size()); }
  void clear_ops() { ops_.clear(); }

  std::string SerializeAsString() const;

 private:
  int idx_ = 0;
  int parent_idx_ = -1;
  std::deque<VarDesc> vars_;
  std::deque<OpDesc> ops_;
};

class SKIFF_API ProgramDesc {
 public:
  BlockDesc* add_blocks() { return &blocks_.emplace_back(); }
  const BlockDesc& blocks(int index) const { return blocks_.at(index); }
  int blocks_size() const { return static_cast<int>(blocks_.size()); }

  // The contents of a .pdmodel file.
  std::string SerializeAsString() const;

 private:
  std::deque<BlockDesc> blocks_;
};

}  // namespace proto
}  // namespace paddle::framework

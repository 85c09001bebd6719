// Paddle's VarDesc, which declares a variable's name, type and shape.
#pragma once

#include <utility>

#include "paddle/fluid/framework/framework.pb.h"

namespace paddle::framework {

class VarDesc {
 public:
  explicit VarDesc(const std::string& name) { desc_.name = name; }
  explicit VarDesc(proto::VarDesc desc) : desc_(std::move(desc)) {}

  const std::string& Name() const { return desc_.name; }
  void SetType(proto::VarType::Type type) { desc_.type = type; }
  void SetDataType(proto::VarType::Type type) { desc_.data_type = type; }
  void SetShape(const std::vector<int64_t>& shape) { desc_.shape = shape; }
  const std::vector<int64_t>& GetShape() const { return desc_.shape; }
  void SetPersistable(bool persistable) { desc_.persistable = persistable; }
  bool Persistable() const { return desc_.persistable; }
  proto::VarDesc* Proto() { return &desc_; }

 private:
  proto::VarDesc desc_;
};

}  // namespace paddle::framework

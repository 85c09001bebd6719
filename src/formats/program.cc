#include "formats/program.h"

#include <utility>

#include "base/check.h"

namespace skiff::formats {

int Program::AddVariable(Variable variable) {
  Check(variables.size() < kMaxVariables, "the program has more than {} variables", kMaxVariables);
  variables.push_back(std::move(variable));
  return static_cast<int>(variables.size()) - 1;
}

std::optional<DType> DTypeFromCode(int64_t code) {
  using enum DType;
  static constexpr std::pair<int, DType> kCodes[] = {
      {0, kBool},    {1, kInt16},   {2, kInt32},  {3, kInt64}, {4, kFloat16},
      {5, kFloat32}, {6, kFloat64}, {20, kUInt8}, {21, kInt8}, {22, kBFloat16}};
  for (const auto& [known, dtype] : kCodes) {
    if (known == code) return dtype;
  }
  return {};
}

}  // namespace skiff::formats

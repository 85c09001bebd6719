#include "formats/program.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace skiff::formats {
namespace {

using enum DType;
constexpr std::pair<int, DType> kCodes[] = {
    {0, kBool},    {1, kInt16},   {2, kInt32},  {3, kInt64}, {4, kFloat16},
    {5, kFloat32}, {6, kFloat64}, {20, kUInt8}, {21, kInt8}, {22, kBFloat16}};

}  // namespace

int Program::AddVariable(Variable variable) {
  Check(variables.size() < kMaxVariables, "the program has more than {} variables", kMaxVariables);
  variables.push_back(std::move(variable));
  return static_cast<int>(variables.size()) - 1;
}

std::optional<DType> DTypeFromCode(int64_t code) {
  for (const auto& [known, dtype] : kCodes) {
    if (known == code) return dtype;
  }
  return {};
}

int32_t CodeOf(DType dtype) {
  return std::ranges::find(kCodes, dtype, &std::pair<int, DType>::second)->first;
}

}  // namespace skiff::formats

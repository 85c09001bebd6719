#include "summary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "console.h"

namespace skiff::cli {
namespace {

constexpr int64_t kShownValues = 12;
constexpr int64_t kShownRows = 8;

double FromFloat16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

double Element(const Tensor& tensor, int64_t i) {
  const void* data = tensor.raw();
  switch (tensor.dtype()) {
    case DType::kFloat32:
      return static_cast<const float*>(data)[i];
    case DType::kFloat64:
      return static_cast<const double*>(data)[i];
    case DType::kFloat16:
      return FromFloat16(static_cast<const uint16_t*>(data)[i]);
    case DType::kBFloat16:
      return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[i]} << 16);
    case DType::kInt64:
      return static_cast<double>(static_cast<const int64_t*>(data)[i]);
    case DType::kInt32:
      return static_cast<const int32_t*>(data)[i];
    case DType::kInt16:
      return static_cast<const int16_t*>(data)[i];
    case DType::kInt8:
      return static_cast<const int8_t*>(data)[i];
    default:
      return static_cast<const uint8_t*>(data)[i];
  }
}

bool IsReal(const Tensor& tensor) {
  return NameOf(tensor.dtype()).find("float") != std::string_view::npos;
}

std::string ElementText(const Tensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::kInt64) return std::to_string(tensor.data<int64_t>()[i]);
  return fmt::format("{:.{}g}", Element(tensor, i), IsReal(tensor) ? 5 : 10);
}

void PrintRange(const Tensor& tensor) {
  int64_t least = -1;
  int64_t most = -1;
  int64_t numbers = 0;
  double sum = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = Element(tensor, i);
    if (std::isnan(value)) continue;
    if (least < 0 || value < Element(tensor, least)) least = i;
    if (most < 0 || value > Element(tensor, most)) most = i;
    sum += value;
    ++numbers;
  }
  if (numbers > 0) {
    fmt::print("  min {}, mean {:.5g}, max {}\n", ElementText(tensor, least), sum / numbers,
               ElementText(tensor, most));
  }
  if (numbers < tensor.size()) fmt::print("  {} are NaN\n", tensor.size() - numbers);
}

void PrintFirstValues(const Tensor& tensor) {
  fmt::print("  values:");
  for (int64_t i = 0; i < std::min(tensor.size(), kShownValues); ++i) {
    fmt::print(" {}", ElementText(tensor, i));
  }
  fmt::print("{}\n", tensor.size() > kShownValues ? " ..." : "");
}

// Prints the top-k scores of each row, for the shapes [classes], [rows, classes] and [rows,
// classes, 1, 1].
void PrintBest(const Tensor& tensor, int64_t top_k) {
  const std::vector<int64_t>& shape = tensor.shape();
  if (shape.empty() || top_k == 0) return;
  const int64_t rows = shape.size() == 1 ? 1 : shape[0];
  const int64_t classes = shape[shape.size() == 1 ? 0 : 1];
  if (classes == 1 || rows * classes != tensor.size()) return;
  top_k = std::min(top_k, classes);
  std::vector<int64_t> order(classes);
  for (int64_t row = 0; row < std::min(rows, kShownRows); ++row) {
    const auto rank = [&](int64_t i) {
      const double score = Element(tensor, row * classes + i);
      return std::pair(std::isnan(score) ? INFINITY : -score, i);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + top_k, {}, rank);
    fmt::print("  top {}{}:", top_k, rows > 1 ? fmt::format(" of row {}", row) : "");
    for (int64_t i = 0; i < top_k; ++i) {
      fmt::print("{} {} ({})", i == 0 ? "" : ",", order[i],
                 ElementText(tensor, row * classes + order[i]));
    }
    fmt::print("\n");
  }
}

}  // namespace

void PrintSummary(std::string_view name, const Tensor& tensor, int top_k) {
  fmt::print("{}: {} {}\n", name, NameOf(tensor.dtype()), ShapeText(tensor.shape()));
  if (tensor.size() == 0) return;
  PrintRange(tensor);
  PrintFirstValues(tensor);
  if (IsReal(tensor)) PrintBest(tensor, top_k);
}

}  // namespace skiff::cli

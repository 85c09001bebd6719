// Random formulas, built both as Dims and on plain integers.
#include "ir/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace skiff::ir {
namespace {

constexpr int kSymbols = 3;
constexpr int kPoints = 12;

// A formula, and its value at each of the points.
struct Formula {
  Dim dim;
  std::array<int64_t, kPoints> values;
};

class Formulas {
 public:
  explicit Formulas(unsigned seed) : random_(seed) {
    for (int symbol = 0; symbol < kSymbols; ++symbol) {
      const bool non_negative = symbol > 0;
      Formula& leaf = leaves_.emplace_back(Formula{symbols_.New("s", 5, non_negative)});
      for (int64_t& value : leaf.values) value = Between(non_negative ? 0 : -9, 20);
    }
  }

  Formula Draw(int depth) {
    if (depth == 0)
      return Between(0, 2) == 0 ? Number(Between(-6, 6)) : leaves_[Between(0, kSymbols - 1)];
    const Formula a = Draw(depth - 1);
    const Formula b = Draw(static_cast<int>(Between(0, depth - 1)));
    const Formula k = Number(Between(1, 8));
    switch (Between(0, 9)) {
      case 0:
        return Combine(a.dim + b.dim, a, b, std::plus());
      case 1:
        return Combine(a.dim - b.dim, a, b, std::minus());
      case 2:
        return Combine(a.dim * b.dim, a, b, std::multiplies());
      case 3:
        return Combine(Min(a.dim, b.dim), a, b,
                       [](int64_t x, int64_t y) { return std::min(x, y); });
      case 4:
        return Combine(Max(a.dim, b.dim), a, b,
                       [](int64_t x, int64_t y) { return std::max(x, y); });
      case 5:
        return Combine(FloorDiv(a.dim, k.dim), a, k, skiff::FloorDiv);
      case 6:
        return Combine(FloorDiv(a.dim, -k.dim), a, k,
                       [](int64_t x, int64_t y) { return skiff::FloorDiv(x, -y); });
      case 7:
        return Combine(TruncDiv(a.dim, k.dim), a, k, std::divides());
      case 8:
        return Combine(FloorDiv(a.dim, b.dim * b.dim + 1), a, b,
                       [](int64_t x, int64_t y) { return skiff::FloorDiv(x, y * y + 1); });
      default:
        return Combine(IfNegative(a.dim, b.dim, a.dim), a, b,
                       [](int64_t x, int64_t y) { return x < 0 ? y : x; });
    }
  }

  void ExpectRight(const Formula& formula) const {
    Bindings bindings(symbols_);
    for (int point = 0; point < kPoints; ++point) {
      for (int symbol = 0; symbol < kSymbols; ++symbol)
        bindings.Set(symbol, leaves_[symbol].values[point]);
      ASSERT_EQ(bindings(formula.dim), formula.values[point]) << formula.dim.ToString();
      ASSERT_TRUE(formula.values[point] >= 0 || !formula.dim.IsNonNegative())
          << formula.dim.ToString();
    }
  }

 private:
  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  static Formula Number(int64_t value) {
    Formula number{value};
    number.values.fill(value);
    return number;
  }

  template <typename Function>
  static Formula Combine(const Dim& dim, const Formula& a, const Formula& b, Function function) {
    Formula result{dim};
    std::ranges::transform(a.values, b.values, result.values.begin(), function);
    return result;
  }

  std::mt19937 random_;
  Symbols symbols_;
  std::vector<Formula> leaves_;
};

TEST(Dim, AgreesWithIntegers) {
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Formulas formulas(seed);
    for (int i = 0; i < 20; ++i) formulas.ExpectRight(formulas.Draw(3));
  }
}

TEST(Dim, HalvingAgreesHoweverItIsWritten) {
  Symbols symbols;
  const Dim h = symbols.New("h", 64);
  const auto strided = [](const Dim& extent, int size) {
    return FloorDiv(extent + size / 2 * 2 - size, 2) + 1;
  };
  EXPECT_EQ(strided(h, 3), strided(h, 7));
  EXPECT_EQ(strided(strided(h, 1), 5), CeilDiv(h, 4));
}

TEST(Dim, ReshapesResolveTheirOpenExtent) {
  Symbols symbols;
  const Dim n = symbols.New("n", 1);
  const Dim w = CeilDiv(symbols.New("w", 64), 4) + 1;
  EXPECT_EQ(FloorDiv(n * w * 96, n * 8), w * 12);
}

TEST(Dim, BroadcastingForgetsOrderAndRepetition) {
  Symbols symbols;
  const Dim a = symbols.New("a", 2);
  const Dim b = symbols.New("b", 2);
  EXPECT_EQ(Broadcast(Broadcast(a, b), a), Broadcast(b, a));
  Bindings bindings(symbols);
  bindings.Set(0, 1);
  bindings.Set(1, 0);
  EXPECT_EQ(bindings(Broadcast(a, b)), 0);
}

TEST(Dim, OverflowAndRunawayFormulasAreErrors) {
  Symbols symbols;
  Dim x = symbols.New("x", 1);
  const Dim square = x * x;
  Bindings bindings(symbols);
  bindings.Set(0, int64_t{1} << 40);
  EXPECT_THROW(bindings(square), Error);
  EXPECT_THROW(for (int i = 0; i < 10; ++i) x = x * x + 1, Error);
}

}  // namespace
}  // namespace skiff::ir

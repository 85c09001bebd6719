// Symbolic extents, so that a model is compiled once for all shapes.
//
// A Dim is a polynomial with integer coefficients, in a normal form: two Dims that compare equal
// are equal for every input. Its variables are atoms, which are symbols (an input's extent, a count
// found at run time) or functions that no polynomial can express, such as floor division.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/integer.h"

namespace skiff::ir {

class Symbols;
class Bindings;

class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  bool is_constant() const { return terms_ == nullptr; }
  // Throws unless constant.
  int64_t value() const;
  // Its value at the symbols' typical values. It may guide a choice of kernel, never a result.
  int64_t Typical() const;
  // True only if it holds for every input.
  bool IsNonNegative() const;
  // The highest index of a symbol in it, or -1.
  int NewestSymbol() const;
  std::string ToString() const;

  // An arbitrary order for sets and maps. It says nothing about which value is larger.
  struct Order {
    bool operator()(const Dim& a, const Dim& b) const;
  };

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && a.symbols_ == b.symbols_ &&
           (a.terms_ == b.terms_ || a.terms() == b.terms());
  }

  friend Dim FloorDiv(const Dim& a, const Dim& b);
  friend Dim Min(const Dim& a, const Dim& b);
  friend Dim Broadcast(const Dim& a, const Dim& b);
  friend Dim IfNegative(const Dim& test, const Dim& then, const Dim& otherwise);
  friend Dim ScaleExtent(const Dim& extent, double factor, bool in_double);

 private:
  friend class Symbols;
  friend class Bindings;
  friend class Substitution;

  struct Term {
    std::vector<int> atoms;  // Descending, so that terms sort in a monomial order.
    int64_t coefficient = 0;
    friend auto operator<=>(const Term&, const Term&) = default;
  };

  static Dim FromTerms(std::vector<Term> terms, Symbols* symbols);
  const std::vector<Term>& terms() const;
  std::vector<Term> AllTerms() const;
  std::optional<Dim> DivideExactly(const Dim& divisor) const;
  Dim FloorDivideByConstant(int64_t divisor) const;
  // The atom, if the Dim is just that plus its constant.
  std::optional<int> LoneAtom() const;
  template <typename AtomValue>
  int64_t Evaluate(AtomValue atom_value) const;

  int64_t constant_ = 0;
  // Both are null for a constant. Most Dims are copies, which share their terms.
  std::shared_ptr<const std::vector<Term>> terms_;
  Symbols* symbols_ = nullptr;
};

Dim FloorDiv(const Dim& a, const Dim& b);
inline Dim CeilDiv(const Dim& a, const Dim& b) { return FloorDiv(a + b - 1, b); }
// Divides as C++ does, rounding towards zero. It needs b > 0.
Dim TruncDiv(const Dim& a, const Dim& b);
Dim Min(const Dim& a, const Dim& b);
inline Dim Max(const Dim& a, const Dim& b) { return a + b - Min(a, b); }
// The extent that a and b broadcast to, provided that they do.
Dim Broadcast(const Dim& a, const Dim& b);
Dim IfNegative(const Dim& test, const Dim& then, const Dim& otherwise);
// Returns trunc(extent * factor), as Paddle sizes an interpolation: in float, or else in double.
Dim ScaleExtent(const Dim& extent, double factor, bool in_double = false);
using skiff::CeilDiv;
using skiff::FloorDiv;

using Shape = std::vector<Dim>;

inline Shape ToShape(std::span<const int64_t> extents) { return {extents.begin(), extents.end()}; }
// Throws unless every extent is constant.
Ints ToInts(std::span<const Dim> shape);
bool IsConstant(std::span<const Dim> shape);
Dim Volume(std::span<const Dim> shape);
std::string ToString(std::span<const Dim> shape);
using skiff::ToString;
using skiff::Volume;

// The atoms of one model. It must outlive their Dims, and grows only while the model compiles.
class Symbols {
 public:
  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  // Symbols are numbered from 0, and must be made in the order in which a run binds them.
  Dim New(std::string name, int64_t typical, bool non_negative = true);
  int count() const { return count_; }

 private:
  friend class Dim;
  friend class Bindings;
  friend class Substitution;
  friend Dim FloorDiv(const Dim& a, const Dim& b);
  friend Dim Min(const Dim& a, const Dim& b);
  friend Dim Broadcast(const Dim& a, const Dim& b);
  friend Dim IfNegative(const Dim& test, const Dim& then, const Dim& otherwise);
  friend Dim ScaleExtent(const Dim& extent, double factor, bool in_double);

  enum class Kind { kSymbol, kFloorDiv, kMin, kBroadcast, kIfNegative, kScale };
  struct Atom {
    Kind kind = Kind::kSymbol;
    std::vector<Dim> operands;  // kScale has the arguments of ScaleExtent, the factor as its bits.
    std::string name;
    int newest_symbol = -1;
    int64_t typical = 0;
    bool non_negative = false;
  };

  static int64_t Apply(Kind kind, std::span<const int64_t> operands);
  // A constant if the operands are; otherwise the one atom with this kind and these operands.
  static Dim Intern(Kind kind, std::vector<Dim> operands, bool non_negative);
  Dim AsDim(int atom);

  std::vector<Atom> atoms_;
  std::map<Ints, int> interned_;
  int count_ = 0;
};

// Puts a Dim in the place of each symbol, and simplifies the result.
class Substitution {
 public:
  // `values` has one for each symbol. They must belong to other Symbols.
  Substitution(const Symbols& symbols, std::span<const Dim> values);

  Dim operator()(const Dim& dim) const;

 private:
  std::vector<Dim> atoms_;
};

// The symbols' values in one run. Atoms are evaluated when first needed after a change.
class Bindings {
 public:
  // This one suits graphs without symbols.
  Bindings() = default;
  explicit Bindings(const Symbols& symbols);

  void Set(int symbol, int64_t value);
  std::span<const int64_t> symbol_values() const { return symbol_values_; }

  int64_t operator()(const Dim& dim) const {
    return dim.is_constant() ? dim.constant_ : Evaluate(dim);
  }
  Ints operator()(std::span<const Dim> shape) const;

 private:
  int64_t Evaluate(const Dim& dim) const;
  int64_t AtomValue(const Symbols& symbols, int atom) const;

  struct Known {
    uint64_t epoch = 0;
    int64_t value = 0;
  };
  Ints symbol_values_;
  mutable std::vector<Known> atoms_;
  uint64_t epoch_ = 1;
};

}  // namespace skiff::ir

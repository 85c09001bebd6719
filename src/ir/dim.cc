#include "ir/dim.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <iterator>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/check.h"

namespace skiff::ir {
namespace {

// Real models stay below ten terms of degree four; a hostile one could square its way to any size.
constexpr size_t kMaxTerms = 256;
constexpr size_t kMaxDegree = 32;
// Each stage of a run looks at the symbols before it. Real models have fewer than a hundred.
constexpr int kMaxSymbols = 20'000;
constexpr size_t kLongestName = 64;

// The lowest integer has no negative, so it could be neither divided nor printed.
int64_t Coefficient(int64_t value) {
  Check(value != INT64_MIN, "a size overflows 64 bits");
  return value;
}

}  // namespace

template <typename AtomValue>
int64_t Dim::Evaluate(AtomValue atom_value) const {
  int64_t sum = constant_;
  for (const Term& term : terms()) {
    int64_t product = term.coefficient;
    for (int atom : term.atoms) product = CheckedMultiply(product, atom_value(atom));
    sum = CheckedAdd(sum, product);
  }
  return sum;
}

int64_t Dim::value() const {
  if (!is_constant()) Fail("the extent {} must be known when the model loads", ToString());
  return constant_;
}

int64_t Dim::Typical() const {
  return Evaluate([&](int atom) { return symbols_->atoms_[atom].typical; });
}

bool Dim::IsNonNegative() const {
  return constant_ >= 0 && std::ranges::all_of(terms(), [&](const Term& term) {
           return term.coefficient > 0 && std::ranges::all_of(term.atoms, [&](int atom) {
                    return symbols_->atoms_[atom].non_negative;
                  });
         });
}

int Dim::NewestSymbol() const {
  int newest = -1;
  for (const Term& term : terms()) {
    for (int atom : term.atoms) newest = std::max(newest, symbols_->atoms_[atom].newest_symbol);
  }
  return newest;
}

std::string Dim::ToString() const {
  std::string text;
  for (const Term& term : terms()) {
    if (term.coefficient < 0)
      text += "-";
    else if (!text.empty())
      text += "+";
    const char* separator = "";
    if (std::abs(term.coefficient) != 1) text += Format("{}*", std::abs(term.coefficient));
    for (int atom : term.atoms) {
      text += std::exchange(separator, "*");
      text += symbols_->atoms_[atom].name;
    }
  }
  if (text.empty()) return std::to_string(constant_);
  return constant_ == 0 ? text : Format("{}{:+}", text, constant_);
}

Dim Dim::FromTerms(std::vector<Term> terms, Symbols* symbols) {
  std::ranges::sort(terms, std::greater());
  Dim dim;
  Term* last = nullptr;  // Terms with the same atoms are summed into the first of them.
  for (Term& term : terms) {
    Check(term.atoms.size() <= kMaxDegree, "a shape formula is too complex");
    if (term.atoms.empty())
      dim.constant_ = CheckedAdd(dim.constant_, std::exchange(term.coefficient, 0));
    else if (last != nullptr && last->atoms == term.atoms)
      last->coefficient = CheckedAdd(last->coefficient, std::exchange(term.coefficient, 0));
    else
      last = &term;
  }
  std::erase_if(terms, [](const Term& term) { return Coefficient(term.coefficient) == 0; });
  Check(terms.size() <= kMaxTerms, "a shape formula is too complex");
  if (terms.empty()) return dim;
  dim.terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
  dim.symbols_ = symbols;
  return dim;
}

const std::vector<Dim::Term>& Dim::terms() const {
  static constinit const std::vector<Term> kNone;
  return is_constant() ? kNone : *terms_;
}

std::vector<Dim::Term> Dim::AllTerms() const {
  std::vector<Term> all = terms();
  if (constant_ != 0) all.push_back({{}, constant_});
  return all;
}

std::optional<int> Dim::LoneAtom() const {
  if (terms().size() != 1 || terms()[0].coefficient != 1 || terms()[0].atoms.size() != 1) return {};
  return terms()[0].atoms[0];
}

bool Dim::Order::operator()(const Dim& a, const Dim& b) const {
  if (a.terms_ == b.terms_) return a.constant_ < b.constant_;
  return std::tie(a.terms(), a.constant_) < std::tie(b.terms(), b.constant_);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.constant_ = CheckedAdd(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Dim::Term> terms = a.AllTerms();
  std::ranges::move(b.AllTerms(), std::back_inserter(terms));
  return Dim::FromTerms(std::move(terms), a.symbols_);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    const int64_t factor = a.is_constant() ? a.constant_ : b.constant_;
    if (factor == 0) return 0;
    Dim product = a.is_constant() ? b : a;
    product.constant_ = CheckedMultiply(product.constant_, factor);
    if (factor == 1 || product.is_constant()) return product;
    std::vector<Dim::Term> terms = product.terms();
    for (Dim::Term& term : terms)
      term.coefficient = Coefficient(CheckedMultiply(term.coefficient, factor));
    product.terms_ = std::make_shared<const std::vector<Dim::Term>>(std::move(terms));
    return product;
  }
  std::vector<Dim::Term> terms;
  const std::vector<Dim::Term> right_terms = b.AllTerms();
  for (const Dim::Term& left : a.AllTerms()) {
    for (const Dim::Term& right : right_terms) {
      Dim::Term& term = terms.emplace_back();
      term.coefficient = CheckedMultiply(left.coefficient, right.coefficient);
      std::ranges::merge(left.atoms, right.atoms, std::back_inserter(term.atoms), std::greater());
    }
  }
  return Dim::FromTerms(std::move(terms), a.symbols_);
}

// This is polynomial long division, which resolves the -1 of a reshape.
std::optional<Dim> Dim::DivideExactly(const Dim& divisor) const {
  const Term& leading = divisor.terms().front();
  Dim quotient;
  for (Dim rest = *this; rest != 0;) {
    if (rest.is_constant()) return {};
    const Term& top = rest.terms().front();
    if (top.coefficient % leading.coefficient != 0 ||
        !std::ranges::includes(top.atoms, leading.atoms, std::greater())) {
      return {};
    }
    Term factor{{}, top.coefficient / leading.coefficient};
    std::ranges::set_difference(top.atoms, leading.atoms, std::back_inserter(factor.atoms),
                                std::greater());
    const Dim part = FromTerms({factor}, symbols_);
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  return quotient;
}

// The result is in a normal form, so that strided layers that halve an extent in different ways
// agree on it.
Dim Dim::FloorDivideByConstant(int64_t divisor) const {
  if (is_constant()) return skiff::FloorDiv(constant_, divisor);
  if (divisor == 1) return *this;
  std::vector<Term> whole = {{{}, skiff::FloorDiv(constant_, divisor)}};
  std::vector<Term> rest;
  int64_t common = divisor;
  for (const Term& term : terms()) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.atoms, term.coefficient / divisor});
    } else {
      rest.push_back(term);
      common = std::gcd(common, term.coefficient);
    }
  }
  const int64_t remainder = constant_ % divisor + (constant_ % divisor < 0 ? divisor : 0);
  Dim quotient = FromTerms(std::move(whole), symbols_);
  if (rest.empty()) return quotient;

  rest.push_back({{}, remainder});
  for (Term& term : rest) term.coefficient /= common;
  divisor /= common;
  const Dim numerator = FromTerms(std::move(rest), symbols_);
  if (const auto atom = numerator.LoneAtom()) {
    const Symbols::Atom inner = symbols_->atoms_[*atom];
    if (inner.kind == Symbols::Kind::kFloorDiv && inner.operands[1].is_constant()) {
      const Dim& first = inner.operands[1];
      return quotient + FloorDiv(inner.operands[0] + numerator.constant_ * first, first * divisor);
    }
  }
  return quotient +
         Symbols::Intern(Symbols::Kind::kFloorDiv, {numerator, divisor}, numerator.IsNonNegative());
}

Dim FloorDiv(const Dim& a, const Dim& b) {
  if (b.is_constant()) {
    Check(b != 0, "an extent is divided by zero");
    return b.constant_ > 0 ? a.FloorDivideByConstant(b.constant_) : FloorDiv(-a, -b);
  }
  if (const auto quotient = a.DivideExactly(b)) return *quotient;
  return Symbols::Intern(Symbols::Kind::kFloorDiv, {a, b}, a.IsNonNegative() && b.IsNonNegative());
}

Dim TruncDiv(const Dim& a, const Dim& b) { return IfNegative(a, -FloorDiv(-a, b), FloorDiv(a, b)); }

Dim Min(const Dim& a, const Dim& b) {
  if (a == b) return a;
  if ((b - a).IsNonNegative()) return a;
  if ((a - b).IsNonNegative()) return b;
  if (Dim::Order()(b, a)) return Min(b, a);
  return Symbols::Intern(Symbols::Kind::kMin, {a, b}, a.IsNonNegative() && b.IsNonNegative());
}

Dim Broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant()) return a;
  if (b.is_constant()) return b;
  // Broadcasting is associative and idempotent, so the atom holds a set.
  std::vector<Dim> members;
  for (const Dim& dim : {a, b}) {
    const auto atom = dim.constant_ == 0 ? dim.LoneAtom() : std::nullopt;
    if (atom && dim.symbols_->atoms_[*atom].kind == Symbols::Kind::kBroadcast) {
      std::ranges::copy(dim.symbols_->atoms_[*atom].operands, std::back_inserter(members));
    } else {
      members.push_back(dim);
    }
  }
  std::ranges::sort(members, Dim::Order());
  members.erase(std::unique(members.begin(), members.end()), members.end());
  return Symbols::Intern(Symbols::Kind::kBroadcast, std::move(members), true);
}

Dim IfNegative(const Dim& test, const Dim& then, const Dim& otherwise) {
  if (test.IsNonNegative() || then == otherwise) return otherwise;
  if ((-test - 1).IsNonNegative()) return then;
  return Symbols::Intern(Symbols::Kind::kIfNegative, {test, then, otherwise},
                         then.IsNonNegative() && otherwise.IsNonNegative());
}

Dim ScaleExtent(const Dim& extent, double factor, bool in_double) {
  Check(factor > 0 && factor < 1e6, "the scale {} is out of range", factor);
  if (factor == std::floor(factor)) return extent * static_cast<int64_t>(factor);
  return Symbols::Intern(Symbols::Kind::kScale,
                         {extent, std::bit_cast<int64_t>(factor), int64_t{in_double}}, true);
}

Ints ToInts(std::span<const Dim> shape) {
  Ints extents(shape.size());
  std::ranges::transform(shape, extents.begin(), &Dim::value);
  return extents;
}

bool IsConstant(std::span<const Dim> shape) {
  return std::ranges::all_of(shape, &Dim::is_constant);
}

Dim Volume(std::span<const Dim> shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies());
}

std::string ToString(std::span<const Dim> shape) {
  std::string text = "[";
  for (const Dim& dim : shape) text += (text.size() > 1 ? ", " : "") + dim.ToString();
  return text + "]";
}

Dim Symbols::New(std::string name, int64_t typical, bool non_negative) {
  Check(count_ < kMaxSymbols, "more than {} extents depend on the inputs", kMaxSymbols);
  name.erase(0, name.size() - std::min(name.size(), kLongestName));
  atoms_.push_back({Kind::kSymbol, {}, std::move(name), count_++, typical, non_negative});
  return AsDim(static_cast<int>(atoms_.size()) - 1);
}

Dim Symbols::AsDim(int atom) { return Dim::FromTerms({{{atom}, 1}}, this); }

int64_t Symbols::Apply(Kind kind, std::span<const int64_t> operands) {
  switch (kind) {
    case Kind::kFloorDiv:
      // Only an empty tensor has a zero here, and what derives from it is empty too.
      if (operands[1] == 0) return 0;
      return operands[1] == -1 ? CheckedMultiply(operands[0], -1)
                               : skiff::FloorDiv(operands[0], operands[1]);
    case Kind::kMin:
      return std::min(operands[0], operands[1]);
    case Kind::kBroadcast: {
      const auto other = std::ranges::find_if(operands, [](int64_t extent) { return extent != 1; });
      return other == operands.end() ? 1 : *other;
    }
    case Kind::kIfNegative:
      return operands[0] < 0 ? operands[1] : operands[2];
    default: {
      const auto factor = std::bit_cast<double>(operands[1]);
      const double scaled = operands[2] != 0
                                ? static_cast<double>(operands[0]) * factor
                                : static_cast<float>(operands[0]) * static_cast<float>(factor);
      Check(std::abs(scaled) < 0x1p62, "a size overflows 64 bits");
      return static_cast<int64_t>(scaled);
    }
  }
}

Dim Symbols::Intern(Kind kind, std::vector<Dim> operands, bool non_negative) {
  Symbols* symbols = nullptr;
  Ints key = {static_cast<int64_t>(kind)};
  Ints typical;
  int newest = -1;
  for (const Dim& operand : operands) {
    if (operand.symbols_ != nullptr) symbols = operand.symbols_;
    typical.push_back(operand.Typical());
    newest = std::max(newest, operand.NewestSymbol());
    key.insert(key.end(), {operand.constant_, std::ssize(operand.terms())});
    for (const Dim::Term& term : operand.terms()) {
      key.insert(key.end(), {term.coefficient, std::ssize(term.atoms)});
      key.insert(key.end(), term.atoms.begin(), term.atoms.end());
    }
  }
  if (symbols == nullptr) return Apply(kind, typical);

  const int next = static_cast<int>(symbols->atoms_.size());
  const auto [entry, is_new] = symbols->interned_.try_emplace(std::move(key), next);
  if (is_new) {
    // A formula is spelled out only while it is short enough to read.
    std::string name = Format("d{}", next);
    if (kind == Kind::kFloorDiv) {
      const bool bare = operands[0].constant_ == 0 && operands[0].LoneAtom();
      const std::string top = bare ? operands[0].ToString() : "(" + operands[0].ToString() + ")";
      if (top.size() < 16 && operands[1].is_constant())
        name = Format("({}/{})", top, operands[1].constant_);
    }
    symbols->atoms_.push_back(
        {kind, std::move(operands), std::move(name), newest, Apply(kind, typical), non_negative});
  }
  return symbols->AsDim(entry->second);
}

Substitution::Substitution(const Symbols& symbols, std::span<const Dim> values) {
  const auto replace = [&](const Symbols::Atom& atom) {
    Shape x(atom.operands.size());
    std::ranges::transform(atom.operands, x.begin(), std::cref(*this));
    switch (atom.kind) {
      case Symbols::Kind::kSymbol:
        return values[atom.newest_symbol];
      case Symbols::Kind::kFloorDiv:
        return FloorDiv(x[0], x[1]);
      case Symbols::Kind::kMin:
        return Min(x[0], x[1]);
      case Symbols::Kind::kBroadcast:
        return std::accumulate(x.begin(), x.end(), Dim(1), Broadcast);
      case Symbols::Kind::kIfNegative:
        return IfNegative(x[0], x[1], x[2]);
      default:
        return ScaleExtent(x[0], std::bit_cast<double>(x[1].value()), x[2] != 0);
    }
  };
  // An atom's operands hold only earlier atoms.
  for (const Symbols::Atom& atom : symbols.atoms_) atoms_.push_back(replace(atom));
}

Dim Substitution::operator()(const Dim& dim) const {
  Dim sum = dim.constant_;
  for (const Dim::Term& term : dim.terms()) {
    Dim product = term.coefficient;
    for (int atom : term.atoms) product = product * atoms_[atom];
    sum = sum + product;
  }
  return sum;
}

Bindings::Bindings(const Symbols& symbols)
    : symbol_values_(symbols.count()), atoms_(symbols.atoms_.size()) {}

void Bindings::Set(int symbol, int64_t value) {
  if (std::exchange(symbol_values_[symbol], value) != value) ++epoch_;
}

Ints Bindings::operator()(std::span<const Dim> shape) const {
  Ints extents(shape.size());
  std::ranges::transform(shape, extents.begin(), [&](const Dim& dim) { return (*this)(dim); });
  return extents;
}

int64_t Bindings::Evaluate(const Dim& dim) const {
  return dim.Evaluate([&](int atom) { return AtomValue(*dim.symbols_, atom); });
}

int64_t Bindings::AtomValue(const Symbols& symbols, int atom) const {
  const auto is_stale = [&](int each) { return atoms_.at(each).epoch != epoch_; };
  // The search is depth first with a stack of its own, as a model can nest formulas to any depth.
  std::vector<int> waiting;
  for (int next = atom; is_stale(atom);) {
    const Symbols::Atom& formula = symbols.atoms_[next];
    int missing = -1;
    for (const Dim& operand : formula.operands) {
      for (const Dim::Term& term : operand.terms()) {
        for (int inner : term.atoms) missing = is_stale(inner) ? inner : missing;
      }
    }
    if (missing >= 0) {
      waiting.push_back(std::exchange(next, missing));
      continue;
    }
    atoms_[next] = {epoch_, formula.kind == Symbols::Kind::kSymbol
                                ? symbol_values_[formula.newest_symbol]
                                : Symbols::Apply(formula.kind, (*this)(formula.operands))};
    if (waiting.empty()) break;
    next = waiting.back();
    waiting.pop_back();
  }
  return atoms_[atom].value;
}

}  // namespace skiff::ir

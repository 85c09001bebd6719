// Op gives an operator's function its operands, attributes and results, in the same way for every
// file format.
//
// Paddle renames things between releases, and lets a tensor override most attributes. So a name
// here may list alternatives, as in "ShapeTensor|Shape|shape". The first that is present counts,
// whether it is an operand or an attribute.
//
// Op notes what the function reads. All else that the operator has must be listed in unread.cc.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/check.h"
#include "formats/program.h"
#include "import/expr.h"
#include "import/rule.h"
#include "import/scope.h"

namespace skiff::import {

class Op {
 public:
  using Name = std::string_view;

  Op(Scope& scope, const formats::Operator& source, const Rule& rule)
      : scope_(scope), source_(source), rule_(rule) {}

  // Calls the rule's function, and assigns its result.
  void Emit();

  const std::string& type() const { return source_.type; }
  const formats::Operator& source() const { return source_; }
  bool is_pir() const { return scope_.program().dialect == formats::Dialect::kPir; }
  // Tells whether this release of Paddle or a later one wrote the program. A rule that has changed
  // follows the release, not the format: Paddle 3 can write protobuf programs too.
  bool IsSince(int major, int minor) const {
    return scope_.program().release >= formats::Release(major, minor);
  }
  Scope& scope() const { return scope_; }
  ir::Builder& builder() const { return scope_.builder(); }

  // This does not count as reading.
  bool Has(Name name) const;

  // ---- Operands

  Expr Input(Name name = "X") const;
  // Returns an undefined Expr if the operand is absent.
  Expr Optional(Name name) const;
  std::vector<Expr> Inputs(Name name) const;
  const std::vector<int>& InputVariables(Name name) const;
  bool IsArray(Name name) const;
  // Returns an operand's sequence offsets (Paddle's LoD). Throws if it has none.
  Expr Offsets(Name name) const;
  // Some extents decide a rank, and so cannot stay symbolic. This returns the extent if it is
  // constant, or else the one that the program declares, or else -1.
  int64_t DeclaredExtent(Name name, int64_t axis) const;
  // Gives the operand x a constant shape: the declared one, or else that of the request. A list of
  // numbers, such as a shape, needs a known length even when it is an input of the model.
  Expr WithStaticShape(const Expr& x) const;
  // Returns an operand whose extents are made constant in that way, from `first_axis` on.
  Expr StaticInput(Name name, int first_axis = 0) const;

  // ---- Attributes, and operands that stand for them. Without a default, they must be present.

  // These shape the graph. If one depends on the request, the model is compiled for each value that
  // it meets (see assumptions.h), so prefer Dims and Scalar where they do.
  int64_t Int(Name name, std::optional<int64_t> fallback = {}) const;
  bool Flag(Name name, bool fallback = false) const { return Int(name, fallback) != 0; }
  double Float(Name name, std::optional<double> fallback = {}) const;
  Ints IntList(Name name, const Ints& fallback = {}) const;
  Axes AxisList(Name name) const;
  std::vector<double> FloatList(Name name) const;
  std::string String(Name name, std::string_view fallback = "") const;
  // Returns the position of a string attribute among `choices`. Throws for any other string.
  int Choice(Name name, std::initializer_list<std::string_view> choices, int fallback = 0) const;
  // Returns the type to compute in for a type attribute. Paddle's "undefined" gives the fallback.
  DType Type(Name name, DType fallback) const;
  DType DeclaredType(Name result, DType fallback) const;
  // Tells whether `data_format` or `data_layout` puts the channels last.
  bool ChannelsLast() const;

  // These may depend on the inputs' shapes, or on data.
  std::vector<Dim> Dims(Name name) const;
  Dim OneDim(Name name, std::optional<int64_t> fallback = {}) const;
  // Returns an attribute or an operand of one element as a value of rank 0.
  Expr Scalar(Name name, DType dtype, std::optional<double> fallback = {}) const;
  // Tells whether the value is known at load, so that Int and Float assume nothing.
  bool IsKnown(Name name) const;

  // ---- New values

  Expr Wrap(ir::Value* value) const { return {builder(), value}; }
  Expr Fill(const Shape& shape, double value, DType dtype) const;
  Expr Constant(const std::vector<double>& elements, DType dtype = DType::kFloat32) const;
  Expr Constant(const Ints& elements, DType dtype = DType::kInt64) const;
  Expr Extents(std::vector<Dim> elements, DType dtype = DType::kInt64) const;
  // Returns the tensor that the attributes `shape` and `values` spell out.
  Expr ListedValues(DType dtype) const;

  // ---- Results. Setting one that the program does not ask for does nothing.

  const std::vector<int>& OutputVariables(Name name) const;
  // Tells whether the program reads this result.
  bool Wants(Name name) const;
  // Without `offsets`, the result inherits the sequence offsets of an operand with as many rows.
  void Set(Name name, const Expr& value, const Expr& offsets = {}) const;
  void Set(Name name, const std::vector<Expr>& values) const;

 private:
  // At most one of the two is set.
  struct Argument {
    const std::vector<int>* variables = nullptr;
    const formats::Attribute* attribute = nullptr;
  };

  const std::vector<int>* FindSlot(const std::vector<formats::Slot>& slots, std::string_view order,
                                   Name name) const;
  std::string_view ResultNames() const;
  Argument Peek(Name name) const;
  // Notes each alternative as read, since the one that is found overrides the others.
  Argument Find(Name name) const;
  void CheckUnread() const;
  Expr WithStaticExtents(const Expr& x, int first_axis) const;
  Expr Read(int variable) const;
  Expr InheritedOffsets(const Expr& result) const;
  void Write(int variable, Expr value, Expr offsets) const;

  Scope& scope_;
  const formats::Operator& source_;
  const Rule& rule_;
  // These are the attributes that have been read, and the variable lists of such operands.
  mutable std::unordered_set<const void*> read_;
};

// Some protobuf attributes hold numbers as text.
double ParseNumber(std::string_view text);

}  // namespace skiff::import

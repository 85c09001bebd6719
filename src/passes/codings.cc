// Folds the scales and shifts that surround a quantised tensor into its neighbours.
//
// `skiff quantize` stretches and shifts each channel before it is quantised, and undoes that for a
// residual addition (quantize/coding.h). Nearly all of it cancels, or ends up in a layer's weights.
#include <algorithm>
#include <cmath>

#include "ir/quantization.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"

namespace skiff::passes {
namespace {

// A file can chain any number of operators, and the folding recurses.
constexpr int kMostSteps = 8;

bool IsPositive(const Value* factor) {
  return factor == nullptr ||
         AllElements(factor, [](float x) { return x > 0 && std::isnormal(x); });
}

// Stands for x * factor + shift. The constants are per channel, and null if there is none.
struct Affine {
  Value* x;
  Value* factor = nullptr;
  Value* shift = nullptr;
};

class Folder {
 public:
  explicit Folder(Builder& b) : b_(b) {}

  // Builds quantize(y) with the function as close to a layer as it can be.
  Value* Quantized(const ir::Function& quantize, Affine y, int steps = 0) {
    y = Peel(y);
    const Node* node = y.x->uses == 1 && steps < kMostSteps ? y.x->producer : nullptr;
    if (node != nullptr && MayComeFirst(*node, y)) {
      std::vector<Value*> parts;
      ir::Dim start = 0;
      for (Value* part : node->inputs) {
        const auto own = [&](Value* constant) {
          if (constant == nullptr || constant->shape.back() == 1 ||
              part->shape.back() == y.x->shape.back()) {
            return constant;
          }
          return b_.Slice(constant, constant->rank() - 1, start, part->shape.back());
        };
        parts.push_back(Quantized(quantize, {part, own(y.factor), own(y.shift)}, steps + 1));
        start = start + part->shape.back();
      }
      return b_.Add(node->op, parts);
    }
    // A ReLU whose zero becomes the lowest integer does nothing that the quantiser's clamp does
    // not.
    const auto is_lowest = [&](float shift) { return shift * quantize.alpha < INT8_MIN + 0.49F; };
    if (IsRelu(y) && y.shift != nullptr && AllElements(y.shift, is_lowest)) y.x = y.x->Operand(0);
    return b_.Apply(quantize, {Build(y)});
  }

  // Builds (first + second) * factor + shift, if one of them is a layer that can take the
  // constants.
  Value* Sum(Affine sum) {
    for (const int side : {0, 1}) {
      Affine layer = Peel({sum.x->Operand(side), sum.factor, sum.shift});
      const Affine other = Peel({sum.x->Operand(1 - side), sum.factor});
      if (!IsOwnLayer(layer.x) || layer.x->shape != sum.x->shape || other.x->is_constant) continue;
      layer.shift = Plus(layer.shift, other.shift);
      if (IsOwnLayer(other.x) || other.factor == nullptr)
        return b_.Binary(Fn::kAdd, Emit(layer), Emit({other.x, other.factor}));
      if (AllElements(other.factor, [](float x) { return std::abs(x - 1) < 1e-6F; }))
        return b_.Binary(Fn::kAdd, Emit(layer), other.x);
      if (!IsPositive(other.factor)) continue;
      // An epilogue can scale the whole sum, but not its other operand.
      Value* inverse = b_.Binary(Fn::kDiv, b_.Scalar(1), other.factor);
      layer = {layer.x, Times(layer.factor, inverse),
               layer.shift != nullptr ? Times(layer.shift, inverse) : nullptr};
      return Emit({b_.Binary(Fn::kAdd, Emit(layer), other.x), other.factor});
    }
    return nullptr;
  }

  // Takes in the constant products and sums that nothing else reads.
  Affine Peel(Affine y) {
    for (int step = 0; step < kMostSteps && y.x->uses == 1; ++step) {
      const auto product = FromConstantOperand(y.x, Fn::kMul);
      const auto found = product ? product : FromConstantOperand(y.x, Fn::kAdd);
      if (!found || found->x->shape != y.x->shape || y.x->rank() == 0 ||
          !IsPerChannel(found->constant, found->x) ||
          !AllElements(found->constant, [](float x) { return std::abs(x) < 1e12F; })) {
        break;
      }
      Value* scaled = Times(found->constant, y.factor);
      y = product ? Affine{found->x, scaled, y.shift}
                  : Affine{found->x, y.factor, Plus(scaled, y.shift)};
    }
    return y;
  }

 private:
  Value* Times(Value* x, Value* y) {
    return x == nullptr ? y : y == nullptr ? x : b_.Binary(Fn::kMul, x, y);
  }
  Value* Plus(Value* x, Value* y) { return x == nullptr ? y : AddBias(b_, x, y); }
  Value* Emit(Affine y) { return Plus(Times(y.x, y.factor), y.shift); }

  static bool IsOwnLayer(const Value* x) { return x->uses == 1 && FromLayer(x).has_value(); }

  static bool IsRelu(Affine y) {
    const ir::Function* clamp = FromFunction(y.x, Fn::kClamp);
    return clamp != nullptr && clamp->alpha == 0 && clamp->beta == INFINITY && y.x->uses == 1 &&
           IsPositive(y.factor);
  }

  // Whether quantising the node's operands gives the same as quantising its result.
  static bool MayComeFirst(const Node& node, Affine y) {
    if (!ir::OnlyMovesElements(node) || y.x->is_constant) return false;
    if (node.As<ir::Pool>() != nullptr) return IsPositive(y.factor);
    if (node.As<ir::Resize>() != nullptr) return node.inputs.size() == 1;
    return node.As<ir::Concat>() != nullptr && std::ranges::all_of(node.inputs, [](Value* part) {
             return !part->is_constant && part->shape.back().is_constant();
           });
  }

  Value* Build(Affine y, int steps = 0) {
    y = Peel(y);
    if (y.factor != nullptr && steps < kMostSteps && IsRelu(y)) {
      Value* scaled = Build({y.x->Operand(0), y.factor}, steps + 1);
      return Plus(b_.Unary(Fn::kClamp, scaled, 0, INFINITY), y.shift);
    }
    Value* sum = y.x->uses == 1 && FromFunction(y.x, Fn::kAdd) != nullptr ? Sum(y) : nullptr;
    return sum != nullptr ? sum : Emit(y);
  }

  Builder& b_;
};

Value* FoldBeforeQuantize(Builder& b, const Node& node) {
  const ir::Function* quantize = FromFunction(node.output(), Fn::kQuantize);
  if (quantize == nullptr || node.output()->rank() == 0) return nullptr;
  return Folder(b).Quantized(*quantize, {node.inputs[0]});
}

// This is for the last sum of a residual stream, whose result stays in floats.
Value* FoldAfterQuantize(Builder& b, const Node& node) {
  if (FromFunction(node.output(), Fn::kAdd) == nullptr) return nullptr;
  Folder folder(b);
  const auto is_decoded = [&](Value* operand) {
    const Value* source = folder.Peel({operand}).x;
    return source != operand && ir::Int8ScaleOf(source).has_value();
  };
  return std::ranges::any_of(node.inputs, is_decoded) ? folder.Sum({node.output()}) : nullptr;
}

}  // namespace

void FoldCodings(ir::Graph& graph) {
  if (!HasQuantization(graph)) return;
  Rewrite(graph, FoldBeforeQuantize);
  Rewrite(graph, FoldAfterQuantize);
  FoldAffine(graph);
}

}  // namespace skiff::passes

// Runs the elementwise steps on masks and indices: selects, comparisons, casts, logic and integer
// arithmetic. A block of each operand that is broadcast or strided is first made dense, so that
// each formula is one loop, which the compiler vectorises.
#include <algorithm>
#include <array>
#include <functional>
#include <type_traits>

#include "backends/cpu/ops/operations.h"
#include "base/dtype.h"

namespace skiff::cpu {
namespace {

using ir::Fn;

using Inputs = std::array<const void*, 3>;
using Formula = void (*)(const Inputs& in, void* out, int64_t count);

// Compilers vectorise loads of bytes, but not of bools.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename From, typename To>
void Cast(const Inputs& in, void* out, int64_t count) {
  const auto* x = static_cast<const Stored<From>*>(in[0]);
  std::transform(x, x + count, static_cast<To*>(out),
                 [](Stored<From> value) { return ConvertElement<To>(value); });
}

template <typename T, typename Function, typename Result = T>
void Combine(const Inputs& in, void* out, int64_t count) {
  const auto* x = static_cast<const T*>(in[0]);
  std::transform(x, x + count, static_cast<const T*>(in[1]), static_cast<Result*>(out), Function());
}

template <typename T>
void Select(const Inputs& in, void* out, int64_t count) {
  const auto* picks_left = static_cast<const uint8_t*>(in[0]);
  const auto* x = static_cast<const T*>(in[1]);
  const auto* y = static_cast<const T*>(in[2]);
  for (int64_t i = 0; i < count; ++i) {
    const T left = x[i];
    const T right = y[i];
    static_cast<T*>(out)[i] = picks_left[i] != 0 ? left : right;
  }
}

template <typename T>
Formula BinaryFormula(Fn fn) {
  if (fn == Fn::kEqual) return Combine<Stored<T>, std::equal_to<>, bool>;
  if (fn == Fn::kLess) return Combine<Stored<T>, std::less<>, bool>;
  if (fn == Fn::kLessEqual) return Combine<Stored<T>, std::less_equal<>, bool>;
  if constexpr (std::is_same_v<T, bool>) {
    if (fn == Fn::kAnd) return Combine<uint8_t, std::bit_and<>>;
    if (fn == Fn::kOr) return Combine<uint8_t, std::bit_or<>>;
    if (fn == Fn::kXor) return Combine<uint8_t, std::bit_xor<>>;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) >= 4) {
    // Integers wrap around, so these are unsigned.
    if (fn == Fn::kAdd) return Combine<std::make_unsigned_t<T>, std::plus<>>;
    if (fn == Fn::kSub) return Combine<std::make_unsigned_t<T>, std::minus<>>;
    if (fn == Fn::kMul) return Combine<std::make_unsigned_t<T>, std::multiplies<>>;
  }
  return nullptr;
}

// Returns null if there is none for the node.
Formula FormulaOf(const ir::Node& node) {
  const auto* op = node.As<ir::Elementwise>();
  if ((op == nullptr && node.As<ir::Cast>() == nullptr) || !node.epilogue.empty()) return nullptr;
  const DType from = node.inputs[0]->dtype;
  const DType to = node.output()->dtype;
  if (op != nullptr && op->function.fn == Fn::kSelect)
    return VisitSize(SizeOf(to), []<typename T>(T) -> Formula { return Select<T>; });
  for (const DType dtype : {from, to}) {
    if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return nullptr;
  }
  return VisitType(from, [&]<typename From>(From) {
    if (op != nullptr) return BinaryFormula<From>(op->function.fn);
    return VisitType(to, []<typename To>(To) -> Formula { return Cast<From, To>; });
  });
}

class IndexMapTask final : public Task {
 public:
  IndexMapTask(Formula formula, const Call& call)
      : formula_(formula), out_(call.outputs[0]), size_(Volume(out_.shape)) {
    for (const Operand& input : call.inputs)
      inputs_.push_back({input, StridedLoops<1>(out_.shape, {input.strides})});
    constexpr double kElementCycles = 0.5;  // An estimate.
    Divide(kElementCycles * size_, call.threads, INT64_MAX);
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    // NOLINTNEXTLINE(*-c-arrays): it needs no initial value.
    alignas(kAlignment) std::byte copies[std::tuple_size_v<Inputs>][kBlock * sizeof(int64_t)];
    const Range own = Range{0, size_}.Part(part, parts, kAlignment);
    for (int64_t first = own.begin; first < own.end; first += kBlock) {
      const Range block{first, std::min(own.end, first + kBlock)};
      Inputs in{};
      for (size_t i = 0; i < inputs_.size(); ++i)
        in[i] = inputs_[i].Read(block, copies[i], context);
      formula_(in, out_.Bytes(context) + first * SizeOf(out_.dtype), block.size());
    }
  }

 private:
  static constexpr int64_t kBlock = 1024;

  struct Input {
    // Returns the elements for this block of the result, where they lie or in `copy`.
    const void* Read(Range block, std::byte* copy, const ThreadContext& context) const {
      const int64_t extent = loops.row().extent;
      const int64_t stride = loops.row().strides[0];
      return VisitSize(SizeOf(operand.dtype), [&]<typename T>(T) -> const void* {
        const auto* data = reinterpret_cast<const T*>(operand.Bytes(context));
        if (loops.outer().empty() && (stride == 1 || extent == 1)) return data + block.begin;
        auto* to = reinterpret_cast<T*>(copy);
        int64_t start = block.begin / extent * extent;
        loops.ForRows(start / extent, CeilDiv(block.end, extent), [&](const auto& at) {
          const int64_t skipped = std::max<int64_t>(0, block.begin - start);
          const int64_t count = std::min(extent, block.end - start) - skipped;
          const T* from = data + at[0] + skipped * stride;
          if (stride == 0) {
            to = std::fill_n(to, count, *from);
          } else {
            for (int64_t i = 0; i < count; ++i) *to++ = from[i * stride];
          }
          start += extent;
        });
        return copy;
      });
    }

    Operand operand;
    StridedLoops<1> loops;
  };

  Formula formula_;
  Operand out_;
  int64_t size_;
  std::vector<Input> inputs_;
};

}  // namespace

bool IsIndexMap(const ir::Node& node) { return FormulaOf(node) != nullptr; }

std::unique_ptr<Kernel> MakeIndexMap(const Source& source) {
  return MakeKernel<IndexMapTask>(FormulaOf(source.node));
}

}  // namespace skiff::cpu

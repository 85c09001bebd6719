// Fuses small elementwise steps. A launch takes longer than such a step does, and index arithmetic,
// box decoding and grid sampling are hundreds of them.
//
// Steps that pass each element straight on become one routine, which a thread runs on one element,
// with the intermediate values in registers. Routines that do not depend on each other share a
// launch.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/layout.h"

namespace skiff::gpu {

// A register holds a float, or an integer of any type as 64 bits.
struct Instruction {
  enum class Kind : uint8_t {
    kNumber,   // target = number
    kIndex,    // target = the element's index
    kLoad,     // target = the element of the input `operand`
    kGather,   // The same, but sources[0] steps further along the input `operand + 1`.
    kApply,    // target = function(sources...)
    kConvert,  // target = sources[0]
    kStore,    // the element of the output `operand` = sources[0]
  };
  static constexpr int kAbsent = -1;
  static constexpr int kImmediate = -2;  // As a source, it stands for `number`.

  Kind kind;
  DType dtype;             // It is the target's.
  bool on_floats = false;  // Whether the sources are floats. A selection's condition never is.
  std::array<int, 3> sources = {kAbsent, kAbsent, kAbsent};
  int target = kAbsent;
  ir::Function function = {};
  ir::Dim number;  // For a float, these are its bits.
  int operand = 0;
  int origin = 0;  // It is the index, in the layout, of the operation that this is a part of.
};

struct Routine {
  // No routine needs more registers than this.
  static constexpr int kMostRegisters = 124;

  std::vector<Instruction> instructions;  // The last one is a store.
  int registers = 0;
};

// One of the layout's operations or, if there are routines, several. In that case `operation` has
// all their operands, each of which has as many elements as its routine has threads.
struct Bundle {
  enum class Kind {
    // Several members without routines are independent: recurrences, or else maps, copies or
    // resizes that write the parts of one concatenation along the last axis. `operation` has their
    // operands in order.
    kPlain,
    // See excite.h. It has the operands of its second layer, but the mean's input in place of that
    // layer's own.
    kGate,
    // Each member reads the one before, and `operation` has their operands in order.
    kChain,
    // Its one member is also the first of the chain that comes next. Only one of the two runs it.
    kAddend,
  };

  runtime::Operation operation;
  std::vector<Routine> routines;
  std::vector<int> members;  // These are indices of the layout's operations.
  Kind kind = Kind::kPlain;
};

// Returns all the layout's operations, in an order in which they can run. Without `fuse`, each is a
// bundle of its own.
std::vector<Bundle> BundlesOf(const runtime::Layout& layout, bool fuse);

}  // namespace skiff::gpu

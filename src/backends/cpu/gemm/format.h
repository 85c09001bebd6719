// Describes each GEMM variant: its tile, its packing, its cost and its microkernel. The variants
// are in formats/, and one list of them feeds the choice for a layer and the tests.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels/table.h"
#include "skiff/options.h"

namespace skiff::cpu {

class PackedMatrix;

// The cost models take a core to start this many vector multiply-adds in each cycle.
inline constexpr double kMultiplyAddsPerCycle = 2;
// And a product of AMX tiles to take this many for each row, with its loads. The peak is 1. A
// Xeon's core measures 1.4, and 4.3 while its other hardware thread is busy.
inline constexpr double kTileProductCycles = 1.8;

// A right operand before it is packed. One of the strides must be 1.
struct MatrixView {
  const float* data;
  int64_t depth_stride;
  int64_t column_stride;
  // If set, the matrix is dense and row-major, and packing frees its rows as it goes.
  bool is_consumed = false;
};

// Rows of a left operand over one block of depth, in the form that the microkernel reads.
struct LeftBlock {
  const void* data;
  int64_t pitch;
  const float* scales = nullptr;
  const float* offsets = nullptr;
  // A scaled format multiplies a row plainly if its count is below what the panel needs.
  const int32_t* large_counts = nullptr;
  int32_t least_large_count = INT32_MAX;
  const float* floats = nullptr;  // The rows as they were.
  int64_t floats_pitch = 0;
};

// A weight that is kept out of its panel, where it would drown the rest of its column.
struct Outlier {
  int64_t depth;  // This and the column count from the start of the panel.
  int64_t column;
  float weight;
};

// What a scaled format knows about one panel.
struct PanelNotes {
  int32_t needed_count = 0;  // The least LeftBlock::large_counts that it accepts.
  std::vector<Outlier> outliers;
  std::vector<Outlier> misfits;  // The weights that GemmFormat::unpack cannot restore.
};

// One block of a right operand, to be packed.
struct PackJob {
  const PackedMatrix& matrix;
  MatrixView source;  // It starts at the block's first depth.
  int64_t block;
  float* memory;                // That of the whole matrix.
  std::span<PanelNotes> notes;  // One for each panel, if the format is scaled.
};

// One panel of one block of a packed matrix.
struct PanelRef {
  const PackedMatrix& matrix;
  int64_t block;
  int64_t panel;
};

struct GemmProblem {
  int64_t depth;
  int64_t columns;
  int64_t rows = INT64_MAX;  // At the typical shape.
  Precision precision = Precision::kFp32;
  bool is_grouped =
      false;  // The weights are block-diagonal, and -0 marks the terms that are absent.
  // Whether the weights allow a format that rounds more than a plain sum (weight_survey.h).
  bool may_be_inexact = true;
  bool is_packed_in_run = false;  // The right operand is not constant, so packing must be cheap.
  // If this is not zero, the GEMM is part of Winograd's convolution on tiles of this size, which
  // magnifies its error.
  int64_t winograd_tile = 0;
};

struct GemmFormat {
  std::string_view suffix;  // What listings add to a kernel's name, such as " int16".
  // Whether this CPU has the format, and it is right for the problem and pays. The sizes from which
  // a format pays are estimates.
  bool (*suits)(const GemmProblem&);

  // The tile. A multiple of `row_unit` rows makes whole tiles; most have 4, 6 or 8 rows.
  int64_t row_unit = 24;
  int64_t least_rows = 1;  // Fewer rows take as long as this many.
  int64_t panel_vectors;
  int64_t deepest_block;
  // An iteration of the microkernel's loop covers this depth, in so many words of each column.
  int64_t iteration_depth = 1;
  int64_t iteration_words = 1;
  int64_t column_lanes = 1;  // The lanes of a vector that one column takes.

  bool is_inexact = false;  // It rounds more than a plain sum does.
  bool is_bf16 = false;
  bool has_scales = false;      // A panel ends in a row of scales and a row of offsets.
  bool has_factors = false;     // A block starts with a factor for each depth.
  bool has_remainders = false;  // The matrix is followed by what rounding took from each weight.

  // These estimate the cycles of an iteration and of the epilogue for one vector of results, and of
  // preparing one vector of the left operand and starting on one row of it.
  double iteration_cycles = 1 / kMultiplyAddsPerCycle;
  double store_cycles = 1;
  double prepare_cycles = 0;
  double row_cycles = 0;

  void (*pack)(const PackJob&);
  // These are null if the microkernel reads floats where they lie. `prepare` converts rows over one
  // block of depth into `scratch`, which has prepare_size floats.
  int64_t (*prepare_size)(const PackedMatrix&, int64_t rows) = nullptr;
  LeftBlock (*prepare)(const PackedMatrix&, const float* left, int64_t pitch, int64_t rows,
                       int64_t block, float* scratch) = nullptr;
  void (*microkernel)(const kernels::GemmArgs&);
  // A scaled format (formats/scaled.h) has this, which turns some depths of a panel back into a
  // plain panel.
  void (*unpack)(const PanelRef&, int64_t first, int64_t count, float* out) = nullptr;

  bool IsScaled() const { return unpack != nullptr; }
  bool IsTiled() const { return least_rows == kernels::kTileSide; }
};

const GemmFormat& PlainFormat();
const GemmFormat& NarrowFormat();
const GemmFormat& GroupedFormat();
const GemmFormat& PairedFormat();
const GemmFormat& Int16Format();
const GemmFormat& Bf16Format();
const GemmFormat& TiledBf16Format();
const GemmFormat& TwoDigitFormat();
const GemmFormat& ThreeDigitFormat();

// Lists all formats, the fastest first.
std::span<const GemmFormat* const> GemmFormats();
// Returns the first that suits the problem.
const GemmFormat& ChooseFormat(const GemmProblem& problem);

// Whether this CPU has the format, and it is estimated to beat the first later one that suits.
bool IsCheapest(const GemmFormat& format, const GemmProblem& problem);

// Pads a row to an odd number of cache lines, which keeps a tile's rows in different cache sets.
int64_t TilePitch(int64_t words);
// How many words deep a block may be, so that two panels and about a hundred rows of the left
// operand share the L2 cache.
int64_t DeepestBlockWords();
// The narrow microkernels take up to a vector and a half of columns.
bool FitsNarrow(int64_t columns);

}  // namespace skiff::cpu

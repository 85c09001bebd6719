// Shares a GEMM with packed weights among threads, as a grid of rows by panels of columns.
#pragma once

#include <cstdint>

#include "backends/cpu/exec/operand.h"
#include "backends/cpu/gemm/packed_matrix.h"

namespace skiff::cpu {

struct GemmWork {
  const PackedMatrix& matrix;
  int64_t groups;     // There are this many matrices of that size, side by side.
  int64_t rows;       // The rows of the left operand.
  double row_cycles;  // The cost of fetching or making one element of the left operand.
  // The rows are handed out as this many items: single rows, rows of an image or Winograd tiles.
  int64_t items;
  int64_t least_items;   // A thread's items are cut further only into parts at least this large.
  bool prepares = true;  // Whether the rows go through PackedMatrix::Prepare.
  int64_t repeats = 1;   // The layer consists of this many such GEMMs.
};

class WorkGrid {
 public:
  WorkGrid() = default;
  // `parts` is the number that the work's cost justifies (Task::Divide).
  WorkGrid(const GemmWork& work, int64_t parts, const Call& call);
  // Makes a grid for work that reads no weights, so that its columns are cut only if need be.
  WorkGrid(int64_t items, int64_t panels, int64_t threads)
      : items_(items),
        panels_(panels),
        row_parts_(std::min(items, threads)),
        column_parts_(std::min(panels, threads / row_parts_)) {}

  int64_t parts() const { return row_parts_ * column_parts_; }
  int64_t row_parts() const { return row_parts_; }
  int64_t column_parts() const { return column_parts_; }
  // Panels are numbered through all the groups.
  Range AllPanels() const { return {0, panels_}; }
  Range Panels(int64_t part) const {
    return AllPanels().Part(part / cuts_ % column_parts_, column_parts_);
  }
  // The part's items start at a multiple of `unit`.
  Range Items(int64_t part, int64_t unit = 1) const {
    return Range{0, items_}.Part(part / cuts_ / column_parts_ * cuts_ + part % cuts_, row_parts_,
                                 unit);
  }

 private:
  int64_t items_ = 0;
  int64_t panels_ = 0;
  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t cuts_ = 1;  // A thread has this many parts in a row, all with the same panels.
};

}  // namespace skiff::cpu

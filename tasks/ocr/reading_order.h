// Puts the lines of a page in the order in which a person reads them.
#pragma once

#include <vector>

#include "skiff/ocr.h"

namespace skiff::tasks {

// Lines are read in rows, in the direction that most of the text has, so a tilted page keeps its
// rows and vertical text is read from the right. Columns of running text are read one after
// another.
void SortForReading(std::vector<TextLine>& lines);

}  // namespace skiff::tasks

// Carries out Options::best_class on an imported model.
#pragma once

#include "import/import.h"

namespace skiff::import {

// Replaces the outputs with the best class along the first one's last axis, and its score.
void KeepBestClass(ImportedModel& model);

}  // namespace skiff::import

#pragma once

#include "import/rule.h"

namespace skiff::import {

// What Paddle's and Paddle-Lite's optimisers write. Where it has the name of a standard operator,
// it counts only in Lite's files.
Family Fused();

}  // namespace skiff::import

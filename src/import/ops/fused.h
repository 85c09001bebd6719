// Imports the fused operators that Paddle's and Paddle-Lite's optimisers write.
#pragma once

#include "import/rule.h"

namespace skiff::import {

// A rule of this family that has the name of a standard operator applies only to Paddle-Lite's
// files.
Family Fused();

}  // namespace skiff::import

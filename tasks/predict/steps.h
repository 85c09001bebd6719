// Reads the pre-processing steps of each of Paddle's suites.
//
// One name can mean different things: `Resize` takes height first in PaddleDetection and width
// first in PaddleSeg, and PaddleX has defaults of its own. A file is read as its maker would.
#pragma once

#include <initializer_list>
#include <string_view>

#include "config.h"
#include "predict/recipe.h"

namespace skiff::tasks {

// kOldDetection is PaddleDetection before 2.0. kNone is a file that lists no steps.
enum class Suite { kNone, kClas, kDetection, kOldDetection, kSeg, kOcr };

Suite SuiteOf(const Setting& config);
// Whether the model was exported for PaddleX, which runs only those that name themselves.
bool IsForPaddleX(const Setting& config);

// A step or a setting that is unknown throws.
Recipe ReadRecipe(const Setting& config);

// Throws if a map has other keys than these.
void ExpectOnly(const Setting& settings, std::initializer_list<std::string_view> known);

}  // namespace skiff::tasks

// Reads the pre-processing steps of each of Paddle's suites.
//
// One name can mean different things: `Resize` takes height first in PaddleDetection and width
// first in PaddleSeg, and PaddleX has defaults of its own. A file is read as its maker would.
#pragma once

#include <vector>

#include "config.h"
#include "preprocess/recipe.h"

namespace skiff::tasks {

// kOldDetection is PaddleDetection before 2.0. kNone is a file that lists no steps.
enum class Suite { kNone, kClas, kDetection, kOldDetection, kSeg, kOcr };

Suite SuiteOf(const Setting& config);
// Whether the model was exported for PaddleX, which runs only those that name themselves.
bool IsForPaddleX(const Setting& config);

// A step or a setting that is unknown throws.
Recipe ReadRecipe(const Setting& config);
// Reads these steps in place of the file's own.
Recipe ReadRecipe(const Setting& config, Suite suite, const std::vector<Step>& steps);

// PaddleOCR exports the steps with which it evaluates a model. This returns those that change the
// image, and gives those that are alike one name.
std::vector<Step> OcrStepsOf(const Setting& config);
// Returns the `image_shape` of a `RecResizeImg` or a `ClsResizeImg`.
Size LineSizeOf(const Setting& step);

}  // namespace skiff::tasks

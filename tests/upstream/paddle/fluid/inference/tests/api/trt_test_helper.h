// What Paddle's predictor_test.cc expects under this name.
#pragma once

#include <gflags/gflags.h>

#include "paddle_inference_api.h"

// NOLINTNEXTLINE(misc-definitions-in-headers): the one test that includes this expects it to.
DEFINE_string(infer_model, "", "The folder that holds model/model and model/params.");

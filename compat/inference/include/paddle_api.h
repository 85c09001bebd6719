// Older clients include the Paddle Inference API under this name.
#pragma once

#include "paddle_inference_api.h"

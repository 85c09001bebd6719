// The name that older clients include.
#pragma once

#include "paddle_inference_api.h"

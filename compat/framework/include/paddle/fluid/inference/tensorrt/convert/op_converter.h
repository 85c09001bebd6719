// Clients include this to register Paddle's TensorRT converters.
#pragma once

// There is nothing to convert: a sub-block is imported like any other model.
#define USE_TRT_CONVERTER(type)

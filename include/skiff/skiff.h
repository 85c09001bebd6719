// Skiff's native API.
//
//   skiff::Session session(skiff::Model::Load("ch_PP-OCRv4_det_infer"));
//   const auto& outputs = session.Run({skiff::Tensor::Borrow({1, 3, 640, 640}, pixels)});
#pragma once

#include "skiff/convert.h"
#include "skiff/custom_op.h"
#include "skiff/error.h"
#include "skiff/model.h"
#include "skiff/options.h"
#include "skiff/quantize.h"
#include "skiff/regions.h"
#include "skiff/session.h"
#include "skiff/tensor.h"

// Clients include this, and use only the tensor.
#pragma once

#include "paddle/phi/core/dense_tensor.h"

// Clients include this for the tensorrt_engine operator, which OpRegistry creates.
#pragma once

#include "paddle/fluid/framework/op_registry.h"
#include "paddle/fluid/framework/program_desc.h"

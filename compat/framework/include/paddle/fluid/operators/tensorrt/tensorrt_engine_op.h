// OpRegistry makes the operator.
#pragma once

#include "paddle/fluid/framework/op_registry.h"
#include "paddle/fluid/framework/program_desc.h"

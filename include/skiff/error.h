// The one exception type of the native API.
#pragma once

#include <stdexcept>

#include "skiff/export.h"

namespace skiff {

// What every call throws for a bad model, input or option. The message names the cause, and the
// object that threw stays usable.
class SKIFF_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace skiff

// Turning the standard library's failures to allocate into the API's own exception.
#pragma once

#include <new>
#include <stdexcept>

#include "base/check.h"

namespace skiff {

// Returns the result of `call`. Whichever allocation fails in it, the caller gets an Error.
template <typename Call>
decltype(auto) ReportingOutOfMemory(const Call& call) try {
  return call();
} catch (const std::bad_alloc&) {
  Fail("out of memory");
} catch (const std::length_error&) {
  Fail("out of memory");
}

}  // namespace skiff

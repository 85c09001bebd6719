// Includes protozero with assertions that throw. Every file must include it through this header, so
// that protozero's inline functions have the same definition everywhere.
#pragma once

#include "skiff/error.h"

namespace skiff::formats {

inline void ExpectWellFormed(bool holds) {
  if (!holds) throw Error("a field is malformed");
}

}  // namespace skiff::formats

// protozero asserts that a field has the wire type that it is read as, but the file decides that.
#define protozero_assert(holds) ::skiff::formats::ExpectWellFormed(static_cast<bool>(holds))

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

// Every file that uses protozero has it from here, so that its inline functions are the same in
// all.
#pragma once

#include "base/check.h"

// protozero asserts that a field has the wire type that it is read as, which a file decides.
#define protozero_assert(holds) ::skiff::Check(static_cast<bool>(holds), "a field is malformed")

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

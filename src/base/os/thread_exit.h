// glibc ends a thread by unwinding its stack with an exception, which `catch (...)` must pass on.
#pragma once

#include <version>

#ifdef __GLIBCXX__
#include <cxxabi.h>
#endif

namespace skiff::os {

#ifdef __GLIBCXX__
using ThreadExit = abi::__forced_unwind;
#else
struct ThreadExit {};  // Nothing throws this.
#endif

}  // namespace skiff::os

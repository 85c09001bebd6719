# Cross-compiles for Windows on x86-64: cmake --toolchain cmake/x86_64-w64-mingw32.cmake
# It takes Clang and its tools from PATH, by the names that llvm-mingw and scripts/windows give them.
# MinGW's GCC will not do, since it does not align the stack for AVX.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-clang)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-clang++)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
find_program(CMAKE_AR x86_64-w64-mingw32-ar)
find_program(CMAKE_RANLIB x86_64-w64-mingw32-ranlib)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# The build machine's own toolkits are for another system.
option(SKIFF_CUDA "" OFF)
option(SKIFF_NPU "" OFF)

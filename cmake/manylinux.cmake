# Compiles for any Linux with glibc 2.28 or later. $SKIFF_MANYLINUX is the folder in which
# scripts/wheel has installed conda-forge's GCC and its old C library, and its name is the processor.
cmake_path(SET folder $ENV{SKIFF_MANYLINUX})
cmake_path(GET folder FILENAME processor)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${processor})
set(CMAKE_C_COMPILER ${folder}/gcc/bin/${processor}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${folder}/gcc/bin/${processor}-conda-linux-gnu-g++)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})

# Such a system's C++ library is too old, so each binary keeps the parts that it needs to itself.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
    "-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--gc-sections -pthread")
endforeach()
# Nor does its libgcc_s convert half floats. The archive has those routines, and no unwinder.
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT -lgcc)

# The build machine's own toolkits are for a newer system.
if(NOT CUDAToolkit_ROOT)
  option(SKIFF_CUDA "" OFF)
endif()

list(APPEND CMAKE_FIND_ROOT_PATH ${folder}/gcc/${processor}-conda-linux-gnu/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

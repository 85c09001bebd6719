# Each library comes from the distribution if it is installed, and from a pinned commit otherwise.
# SKIFF_SYSTEM_LIBRARIES=OFF is for distributions whose versions are too old.
include(FetchContent)

# A library with a CMake package. Arguments after `commit` go to find_package.
macro(skiff_require_package name repository commit)
  if(SKIFF_SYSTEM_LIBRARIES)
    find_package(${name} ${ARGN} QUIET)
  endif()
  if(NOT ${name}_FOUND)
    FetchContent_Declare(${name}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${commit} GIT_SUBMODULES "")
    FetchContent_MakeAvailable(${name})
    FetchContent_GetProperties(${name} SOURCE_DIR downloaded_to)
    # Builds only what Skiff links, and installs none of it.
    set_property(DIRECTORY ${downloaded_to} PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endmacro()

# A library of which only headers are used. Sets <name>_INCLUDE_DIR.
function(skiff_require_headers name header repository commit folder)
  if(SKIFF_SYSTEM_LIBRARIES)
    find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES eigen3 stb)
  endif()
  if(NOT ${name}_INCLUDE_DIR)
    FetchContent_Declare(${name}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${commit} GIT_SUBMODULES ""
      SOURCE_SUBDIR nothing-to-build)
    FetchContent_MakeAvailable(${name})
    FetchContent_GetProperties(${name} SOURCE_DIR downloaded_to)
    set(${name}_INCLUDE_DIR ${downloaded_to}/${folder} PARENT_SCOPE)
  endif()
endfunction()

# The commits are the versions in Debian 12.
find_package(Threads REQUIRED)
set(BUILD_SHARED_LIBS OFF)  # What is downloaded is not installed, so it must be linked in.
skiff_require_package(fmt fmtlib/fmt a33701196adfad74917046096bf5a2aa0ab0bb50 9)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 20
    AND NOT fmt_VERSION VERSION_GREATER_EQUAL 11)
  add_compile_definitions(FMT_CONSTEVAL=)  # This Clang rejects the older way of checking formats.
endif()
skiff_require_package(simdjson simdjson/simdjson 0d2455029d845e801809dd54b01ae47173d7d8e8)
skiff_require_headers(HIGHWAY hwy/highway.h
  google/highway 58746ca5b9f9444a2a3549704602ecc6239f8f41 .)
skiff_require_headers(PROTOZERO protozero/pbf_reader.hpp
  mapbox/protozero f379578a3f7c8162aac0ac31c2696de09a5b5f93 include)
skiff_require_headers(FLATBUFFERS flatbuffers/flatbuffers.h google/flatbuffers v2.0.8 include)
skiff_require_headers(EIGEN Eigen/Core eigen-mirror/eigen 3.4.0 .)
skiff_require_headers(CLI11 CLI/CLI.hpp
  CLIUtils/CLI11 70f8072f9dd2292fd0b9f9e5f58e279f60483ed3 include)

# Debian 12's CMake package of cpuinfo is broken. The download is newer, to know today's CPUs.
if(SKIFF_SYSTEM_LIBRARIES)
  find_library(CPUINFO_LIBRARY cpuinfo)
  find_path(CPUINFO_INCLUDE_DIR cpuinfo.h)
endif()
if(NOT CPUINFO_LIBRARY)
  set(CPUINFO_LOG_LEVEL none CACHE STRING "")
  foreach(part TOOLS UNIT_TESTS MOCK_TESTS BENCHMARKS)
    option(CPUINFO_BUILD_${part} "" OFF)
  endforeach()
  skiff_require_package(cpuinfo pytorch/cpuinfo d6108819d1d41c749b076e250be454c4559cb771)
  set(CPUINFO_LIBRARY cpuinfo::cpuinfo)
  set(CPUINFO_INCLUDE_DIR "")
endif()

# The codecs come from the distribution, which keeps their security fixes coming.
add_library(skiff_image_libraries INTERFACE)
function(skiff_require_codec library header)
  find_library(${library}_LIBRARY ${library})
  find_path(${library}_INCLUDE_DIR ${header})
  if(NOT ${library}_LIBRARY OR NOT ${library}_INCLUDE_DIR)
    message(FATAL_ERROR "The task library needs lib${library}. Install it, or set SKIFF_TASKS=OFF.")
  endif()
  target_link_libraries(skiff_image_libraries INTERFACE ${${library}_LIBRARY})
  target_include_directories(skiff_image_libraries SYSTEM INTERFACE ${${library}_INCLUDE_DIR})
endfunction()

if(SKIFF_TASKS)
  skiff_require_package(yaml-cpp jbeder/yaml-cpp yaml-cpp-0.7.0)
  if(NOT TARGET yaml-cpp::yaml-cpp)  # Version 0.7 has only the plain name.
    add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
  endif()
  skiff_require_headers(STB stb_truetype.h
    nothings/stb 8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55 .)
  # Static libraries, as scripts/dependencies makes them, come before those that they use.
  if(SKIFF_SYSTEM_LIBRARIES)
    skiff_require_codec(tiff tiffio.h)
    if(tiff_LIBRARY MATCHES "\\.a$")
      skiff_require_codec(z zlib.h)
    endif()
  else()
    # Before 4.5, libtiff has no error handler or memory limit for each file.
    foreach(part jbig lerc lzma webp zstd cxx tiff-contrib tiff-docs tiff-install tiff-tests tiff-tools)
      option(${part} "" OFF)
    endforeach()
    skiff_require_package(libtiff libsdl-org/libtiff 5fe20d0e9aba49a6a350ed533459d1505203838f)
    target_link_libraries(skiff_image_libraries INTERFACE tiff)
  endif()
  skiff_require_codec(deflate libdeflate.h)
  skiff_require_codec(jpeg jpeglib.h)
  skiff_require_codec(webpdemux webp/demux.h)
  skiff_require_codec(webp webp/decode.h)
endif()

if(SKIFF_BUILD_TESTS)
  option(RC_ENABLE_GTEST "" ON)
  skiff_require_package(GTest google/googletest release-1.12.1)
  if(NOT WIN32)
    skiff_require_package(rapidcheck emil-e/rapidcheck 08b505857e32d52a20b2240b5125d937d67a6d86)
  endif()
endif()

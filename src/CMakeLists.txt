# The engine's objects, shared by libskiff and by the tests of its inner parts.
add_library(skiff_core OBJECT)
target_include_directories(skiff_core PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(skiff_core PRIVATE SKIFF_VERSION="${PROJECT_VERSION}")
target_link_libraries(skiff_core PUBLIC fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(ir)
add_subdirectory(reference)
add_subdirectory(import)
add_subdirectory(passes)
add_subdirectory(runtime)
add_subdirectory(backends/cpu)
add_subdirectory(api)

add_library(skiff SHARED)
target_link_libraries(skiff PRIVATE skiff_core)
target_compile_features(skiff INTERFACE cxx_std_17)
target_include_directories(skiff INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
skiff_install_library(skiff)

# A back end that libskiff loads on demand. It takes its own copy of the few core objects it uses.
add_library(skiff_core_archive STATIC EXCLUDE_FROM_ALL)
target_link_libraries(skiff_core_archive PUBLIC skiff_core)
function(skiff_add_module target)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE skiff_core_archive)
  target_compile_definitions(${target} PRIVATE SKIFF_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE "LINKER:--exclude-libs,ALL" "LINKER:--no-undefined")
  skiff_install_module(${target})
endfunction()

if(SKIFF_CUDA)
  add_subdirectory(backends/cuda)
endif()

# For the builds of scripts/sanitize. Of the kernels, only those that this machine runs are
# instrumented, and only for their reads and writes: all checks on all would compile for half an hour.
set(kernels skiff_kernels_${SKIFF_SANITIZED_ISA})

if(CMAKE_CXX_FLAGS MATCHES "sanitize=address")
  target_compile_options(${kernels} PRIVATE
    -fno-sanitize=undefined -fsanitize-address-outline-instrumentation
    -fno-sanitize-address-use-after-scope -Wno-unused-command-line-argument)
  foreach(isa avx512 avx2 sse4 baseline)
    if(TARGET skiff_kernels_${isa} AND NOT isa STREQUAL SKIFF_SANITIZED_ISA)
      target_compile_options(skiff_kernels_${isa} PRIVATE -O1 -g0 -fno-sanitize=all)
    endif()
  endforeach()
  target_compile_options(skiff_core PRIVATE -fsanitize=fuzzer-no-link)
  file(GLOB decoders ${PROJECT_SOURCE_DIR}/tasks/image/*.cc)
  set_property(SOURCE ${decoders} TARGET_DIRECTORY skiff_tasks_objects
    APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/cli/npy.cc TARGET_DIRECTORY fuzz_targets
    PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
else()
  # What runs only while a model loads stays as in the ordinary build, and comes from its cache.
  set(flags -fsanitize=thread -O1 -g1)
  get_target_property(sources skiff_core SOURCES)
  list(FILTER sources EXCLUDE REGEX "/src/(formats|import|passes)/")
  set_property(SOURCE ${sources} TARGET_DIRECTORY skiff_core APPEND PROPERTY COMPILE_OPTIONS ${flags})
  foreach(target ${kernels} skiff paddle_inference threads_test)
    target_compile_options(${target} PRIVATE ${flags})
    target_link_options(${target} PRIVATE -fsanitize=thread)
  endforeach()
endif()

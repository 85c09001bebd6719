# libskiff_opencl.so, which libskiff loads when OpenCL is asked for. It holds the kernels' text.
function(join_kernels variable)
  foreach(name ${ARGN})
    file(READ kernels/${name} text)
    string(APPEND ${variable} "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/${name})
  endforeach()
  set(${variable} "${${variable}}" PARENT_SCOPE)
endfunction()
join_kernels(common_source arguments.h common.cl
  ../../../ir/function_table.h ../../gpu/formulas.h epilogue.cl)
join_kernels(gemm_source gemm.cl)
join_kernels(general_source windows.cl elements.cl reductions.cl)
configure_file(sources.h.in generated/opencl_sources.h @ONLY)

skiff_add_module(skiff_opencl
  backend.cc call.cc device.cc elementwise.cc layers.cc reductions.cc lower.cc program_cache.cc)
target_include_directories(skiff_opencl SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR}/generated ${OPENCL_HPP_INCLUDE_DIR})
target_link_libraries(skiff_opencl PRIVATE OpenCL::OpenCL)

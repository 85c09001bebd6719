# Installs the usual bin, include and lib, with a CMake package; and the same libraries and Paddle's
# headers under paddle/, as in Paddle's own archives, for the build files of its clients.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# A module that libskiff loads on demand from its own folder.
function(skiff_install_module target)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(TARGETS ${target} LIBRARY DESTINATION paddle/lib)
endfunction()

# A public library, as Skiff::<target>. HEADERS names the folder of its Paddle headers.
function(skiff_install_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" HEADERS "")
  add_library(Skiff::${target} ALIAS ${target})
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports}
    # Clang leaves the sanitizers' runtime to the program.
    $<$<NOT:$<CONFIG:Sanitized>>:LINKER:--no-undefined>)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})
  install(TARGETS ${target} EXPORT SkiffTargets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(TARGETS ${target} LIBRARY DESTINATION paddle/lib)
  if(arg_HEADERS)
    target_include_directories(${target} PUBLIC
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${arg_HEADERS}>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    install(DIRECTORY ${arg_HEADERS}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(DIRECTORY ${arg_HEADERS}/ DESTINATION paddle/include)
  endif()
endfunction()

install(DIRECTORY include/skiff DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Skiff)
write_basic_package_version_file(SkiffConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT SkiffTargets NAMESPACE Skiff:: DESTINATION ${package_folder})
install(FILES cmake/SkiffConfig.cmake ${PROJECT_BINARY_DIR}/SkiffConfigVersion.cmake
  DESTINATION ${package_folder})

# PaddleOCR's and PaddleDetection's builds link this by its path. An empty archive does.
file(CONFIGURE OUTPUT empty.a CONTENT "!<arch>\n")
install(FILES ${PROJECT_BINARY_DIR}/empty.a
  DESTINATION third_party/install/openblas/lib RENAME libopenblas.a)

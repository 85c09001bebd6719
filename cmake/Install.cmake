# Installs the usual bin, include and lib, with a CMake package; and the same libraries and Paddle's
# headers under paddle/, as in Paddle's own archives, for the build files of its clients.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(SKIFF_MODULE_FOLDER ${CMAKE_INSTALL_LIBDIR})
if(WIN32)
  set(SKIFF_MODULE_FOLDER ${CMAKE_INSTALL_BINDIR})
endif()

# A module that libskiff loads on demand from its own folder.
function(skiff_install_module target)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} LIBRARY DESTINATION ${SKIFF_MODULE_FOLDER})
  install(TARGETS ${target} LIBRARY DESTINATION paddle/lib)
endfunction()

# A public library, as Skiff::<target>. HEADERS names the folder of its Paddle headers.
function(skiff_install_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" HEADERS "")
  add_library(Skiff::${target} ALIAS ${target})
  if(WIN32)
    target_compile_definitions(${target} PRIVATE SKIFF_BUILDING)
    # Linkers of both kinds take an import library by this name.
    set_target_properties(${target} PROPERTIES IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  else()
    set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports}
      # Clang leaves the sanitizers' runtime to the program.
      $<$<NOT:$<CONFIG:Sanitized>>:LINKER:--no-undefined>)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports})
  endif()
  install(TARGETS ${target} EXPORT SkiffTargets)
  install(TARGETS ${target} DESTINATION paddle/lib)
  if(arg_HEADERS)
    target_include_directories(${target} PUBLIC
      $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${arg_HEADERS}>
      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    install(DIRECTORY ${arg_HEADERS}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(DIRECTORY ${arg_HEADERS}/ DESTINATION paddle/include)
  endif()
endfunction()

install(DIRECTORY include/skiff DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# Binaries that hold other libraries must travel with those libraries' licences.
set(SKIFF_LICENSES "" CACHE PATH "A folder of licence files to install")
set(license_folder ${CMAKE_INSTALL_DATADIR}/licenses/skiff)
if(SKBUILD)
  set(license_folder ${SKBUILD_METADATA_DIR}/licenses)
endif()
if(SKIFF_LICENSES)
  install(DIRECTORY ${SKIFF_LICENSES}/ DESTINATION ${license_folder})
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Skiff)
write_basic_package_version_file(SkiffConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT SkiffTargets NAMESPACE Skiff:: DESTINATION ${package_folder})
install(FILES cmake/SkiffConfig.cmake ${PROJECT_BINARY_DIR}/SkiffConfigVersion.cmake
  DESTINATION ${package_folder})

# Clients' builds link these parts of Paddle, which they never call. The linker goes by a file's
# contents, so an empty archive does for each, and leaves nothing to find at run time. MKL is not
# among them: PaddleOCR's build would copy that file over a real one in /usr/lib.
if(NOT WIN32)
  file(CONFIGURE OUTPUT empty.a CONTENT "!<arch>\n")
  foreach(path
      paddle/lib/libcommon.so paddle/lib/libphi.so
      paddle/lib/libphi_core.so paddle/lib/libphi_gpu.so
      third_party/install/cryptopp/lib/libcryptopp.a
      third_party/install/onnxruntime/lib/libonnxruntime.so
      third_party/install/onnxruntime/lib/libonnxruntime.so.1.10.0
      third_party/install/openblas/lib/libopenblas.a
      third_party/install/paddle2onnx/lib/libpaddle2onnx.a)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET path FILENAME name)
    install(FILES ${PROJECT_BINARY_DIR}/empty.a DESTINATION ${folder} RENAME ${name})
  endforeach()
  # PaddleOCR 3 links the distribution's yaml-cpp only if this folder exists.
  install(FILES ${PROJECT_BINARY_DIR}/empty.a DESTINATION third_party/install/yaml-cpp/lib)
endif()

# `cpack` makes an archive of all this, which works wherever it is unpacked.
set(CPACK_GENERATOR TGZ)
if(WIN32)
  set(CPACK_GENERATOR ZIP)
endif()
string(TOLOWER skiff-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
  CPACK_PACKAGE_FILE_NAME)
set(CPACK_STRIP_FILES ON)
if(PROJECT_IS_TOP_LEVEL)
  include(CPack)
endif()

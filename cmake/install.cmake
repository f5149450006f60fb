# What `cmake --install` gives C and C++ programs. The prefix can be moved afterwards.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# plait/plait.h alone, for a program that only runs compiled models.
add_library(plait_abi INTERFACE)
set_target_properties(plait_abi PROPERTIES EXPORT_NAME abi)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(plait_command PROPERTIES
  EXPORT_NAME command INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS plait plait_abi plait_command EXPORT plait-targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET plait_provider)
  set_target_properties(plait_provider PROPERTIES EXPORT_NAME provider)
  install(TARGETS plait_provider EXPORT plait-targets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY include/plait TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(EXPORT plait-targets NAMESPACE plait:: DESTINATION ${package_folder})
write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/plait-config.cmake ${PROJECT_BINARY_DIR}/plait-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/plait.pc.in plait.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/plait.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

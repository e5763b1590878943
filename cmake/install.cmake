include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(stoker_command PROPERTIES INSTALL_RPATH "$ORIGIN/${to_library};$ORIGIN/../lib")
# The build folder gets the installed RUNPATH too. Otherwise CMake pads the RUNPATH with an empty entry, which the
# dynamic loader takes for the current folder.
set_target_properties(stoker stoker_command ${STOKER_PLUGINS}
                      PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS stoker_command ${STOKER_PLUGINS} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS stoker EXPORT Stoker INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

include(cmake/headers.cmake)
if(STOKER_WHEEL)
  include(cmake/wheel.cmake)
else()
  set(built_against "${CMAKE_PREFIX_PATH}")
  install(FILES packaging/completion.bash RENAME stoker DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/stoker)
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Stoker)
string(REGEX MATCH "^[0-9]+[.][0-9]+" libtorch_series ${LibTorch_VERSION})
configure_package_config_file(cmake/StokerConfig.cmake.in StokerConfig.cmake INSTALL_DESTINATION ${package})
write_basic_package_version_file(StokerConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Stoker NAMESPACE Stoker:: FILE StokerTargets.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/StokerConfig.cmake ${PROJECT_BINARY_DIR}/StokerConfigVersion.cmake
              cmake/libtorch.cmake DESTINATION ${package})

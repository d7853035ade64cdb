include(CMakePackageConfigHelpers)

install(TARGETS kiln EXPORT kiln LIBRARY COMPONENT runtime NAMELINK_COMPONENT Unspecified)
install(DIRECTORY include/kiln TYPE INCLUDE)
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/kiln")
install(EXPORT kiln NAMESPACE kiln:: FILE kilnTargets.cmake DESTINATION "${package}")
file(CONFIGURE OUTPUT kilnConfig.cmake @ONLY CONTENT [[
include("${CMAKE_CURRENT_LIST_DIR}/kilnTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/kilnPlugin.cmake")
set(KILN_PLUGIN_DESTINATION "@CMAKE_INSTALL_LIBDIR@/kiln/plugins" CACHE STRING "Where plugins install, below the prefix")
]])
# A program written against one release works with every later one.
write_basic_package_version_file(kilnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/kilnConfig.cmake" "${PROJECT_BINARY_DIR}/kilnConfigVersion.cmake"
              cmake/kilnPlugin.cmake cmake/exports.map DESTINATION "${package}")
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

file(RELATIVE_PATH headers "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(CONFIGURE OUTPUT kiln.pc @ONLY CONTENT [[
Name: kiln
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@headers@
Libs: -L${pcfiledir}/.. -lkiln
]])
install(FILES "${PROJECT_BINARY_DIR}/kiln.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "kiln" CACHE STRING "The maintainer that the .deb names")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded on first use, so no tool can find them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0, fonts-dejavu-core")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_BINARY_DIR}/triggers")
file(WRITE "${PROJECT_BINARY_DIR}/triggers" "activate-noawait ldconfig\n")
include(CPack)

# `cmake --install`: the command, the C++ API as a shared library, and the package for find_package(Tilewright).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Shared, so that a program which uses it needs none of Tilewright's dependencies to link, and sees none of their symbols.
add_library(tilewright_shared SHARED $<TARGET_OBJECTS:tilewright_core>)
add_dependencies(tilewright_shared tilewright_core)
target_link_libraries(tilewright_shared PRIVATE tilewright_core)
target_include_directories(tilewright_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(tilewright_shared INTERFACE cxx_std_20)
target_link_options(tilewright_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/public_symbols.map)
set_target_properties(tilewright_shared PROPERTIES OUTPUT_NAME tilewright EXPORT_NAME tilewright
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/public_symbols.map)
set_target_properties(tilewright PROPERTIES EXPORT_NAME command)
set_target_properties(tilewright tilewright-worker tilewright_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS tilewright tilewright_shared EXPORT TilewrightTargets)
install(TARGETS tilewright-worker)
install(DIRECTORY include/tilewright TYPE INCLUDE)
install(EXPORT TilewrightTargets NAMESPACE Tilewright:: DESTINATION ${package_folder})
install(FILES cmake/TilewrightConfig.cmake cmake/TilewrightAddLibrary.cmake
              ${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake DESTINATION ${package_folder})

# Builds the extension module, and lays an importable package beside it: PYTHONPATH=<build>/python.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(ask_python variable module expression)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import ${module}; print(${expression})" RESULT_VARIABLE status
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${Python_EXECUTABLE} cannot import ${module}. Install it, set Python_EXECUTABLE to another "
                        "Python, or pass -DTILEWRIGHT_PYTHON=OFF.")
  endif()
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_python(numpy_include_dir numpy "numpy.get_include()")
ask_python(nanobind_cmake_dir nanobind "nanobind.cmake_dir()")
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_cmake_dir} NO_DEFAULT_PATH)

set(package_dir ${PROJECT_BINARY_DIR}/python/tilewright)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(tilewright_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${native_sources})
target_compile_definitions(tilewright_python PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
target_include_directories(tilewright_python SYSTEM PRIVATE ${numpy_include_dir} ${Python_INCLUDE_DIRS})
target_link_libraries(tilewright_python PRIVATE tilewright_cli Tilewright::tilewright)
# A RUNPATH would make a conda Python load the system's libstdc++, after which `import torch` fails.
set_target_properties(tilewright_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package_dir}
                                                   SKIP_BUILD_RPATH ON)

file(MAKE_DIRECTORY ${package_dir})
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilewright tilewright/*.py
     tilewright/*.pyi tilewright/py.typed tilewright/*/__init__.py)
list(TRANSFORM package_files REPLACE "/__init__\\.py$" "")
foreach(name ${package_files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilewright/${name} ${package_dir}/${name} SYMBOLIC)
endforeach()

# The tuner looks for its worker beside the module.
add_dependencies(tilewright_python tilewright-worker)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/tilewright-worker ${package_dir}/tilewright-worker SYMBOLIC)

if(SKBUILD)
  install(TARGETS tilewright-worker RUNTIME DESTINATION tilewright COMPONENT python)
  install(TARGETS tilewright_python LIBRARY DESTINATION tilewright COMPONENT python)
  # An RPATH, unlike a RUNPATH, serves the bundled libraries' own needs too, and leaves Python's in force.
  foreach(target tilewright-worker tilewright_python)
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/libraries
                                               INSTALL_RPATH_USE_LINK_PATH ON)
  endforeach()
  install(CODE "
    set(package \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/tilewright\")
    execute_process(COMMAND \"${Python_EXECUTABLE}\" \"${PROJECT_SOURCE_DIR}/scripts/bundle_libraries.py\"
                            \"\${package}/libraries\" \"\${package}/tilewright-worker\"
                            \"\${package}/$<TARGET_FILE_NAME:tilewright_python>\" COMMAND_ERROR_IS_FATAL ANY)"
          COMPONENT python)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_kiln NOMINSIZE NB_SUPPRESS_WARNINGS binding/calls.cpp binding/dlpack.cpp binding/gil.cpp binding/module.cpp binding/values.cpp)
target_link_libraries(_kiln PRIVATE kiln::kiln)

# The build tree's python/ is the package as it stands, for PYTHONPATH.
set(package "${CMAKE_CURRENT_BINARY_DIR}/kiln")
set_target_properties(_kiln PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")
file(MAKE_DIRECTORY "${package}")
file(GLOB files CONFIGURE_DEPENDS kiln/*.py kiln/*.pyi kiln/py.typed)
foreach(file IN LISTS files)
  configure_file("${file}" "${package}/" COPYONLY)
endforeach()
if(SKBUILD)
  install(TARGETS _kiln LIBRARY DESTINATION . COMPONENT runtime)
endif()

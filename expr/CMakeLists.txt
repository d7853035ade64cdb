file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# The LLVM part builds these.
list(FILTER sources EXCLUDE REGEX "/expr/clang/[a-z_]+.cpp$")
file(GLOB library CONFIGURE_DEPENDS library/*.kiln)

add_library(kiln_expr STATIC ${sources})
kiln_expose_folder(kiln_expr expr)
kiln_embed(kiln_expr library_files.inc ${library})
target_link_libraries(kiln_expr PUBLIC fmt::fmt)
# The interpreter is the reference, so it rounds each product.
target_compile_options(kiln_expr PRIVATE -ffp-contract=off)

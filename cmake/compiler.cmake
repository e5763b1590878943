add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers)

# Lets loops with a square root be vectorised. It changes no result.
add_compile_options(-fno-math-errno)

# Our functions may be inlined though the library is shared. And a project that sets no build type still gets fast ones.
add_compile_options(-fno-semantic-interposition $<$<CONFIG:>:-O2>)

if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # Without a timestamp in the precompiled header, ccache hits across clean builds.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

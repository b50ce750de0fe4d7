# Warnings, floating-point rules, and the tools that shorten a build where they are installed.

# The interpreter defines what is right, so the host compiler must not fuse its multiplies and adds.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache hashes paths and the locale, which Python may change under pip. Neither may keep builds from sharing objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env --unset=LC_ALL --unset=LC_CTYPE --unset=LC_MESSAGES LANG=C.UTF-8
      CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()

if(TILEWRIGHT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  # LLVM's headers poison memory when they see this macro, and its libraries, built without it, never unpoison it.
  add_compile_options(-U__SANITIZE_ADDRESS__)
endif()

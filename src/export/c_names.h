#pragma once

#include <string>
#include <string_view>

namespace tw {

/// Fails with `name` unless it can start the names of a library's functions and files.
void require_library_name(const std::string& name);
/// The nearest such name to a file's.
std::string library_name_for(const std::string& path);

/// `LIBRARY_KERNEL`. A letter that C99 allows in no name is spelled as its code point: `u0561`. Fails with `name` if
/// the whole is a word of C or C++.
std::string c_function_name(const std::string& library, const std::string& kernel);

/// Any text, in a form that cannot end a comment, or upset a compiler or a reader.
std::string inert_in_comment(std::string_view text);

}  // namespace tw

// Writing that holds no descriptor afterwards, and that a limit on file size cannot make fatal.
// Both return false and set errno if they fail.
#pragma once

#include <string>
#include <string_view>

namespace pcgbandit {

// Writes a file whole or not at all, and makes its folder.
bool writeWhole(const std::string& path, const std::string& bytes);

// The file must exist.
bool append(const std::string& path, std::string_view bytes);

}  // namespace pcgbandit

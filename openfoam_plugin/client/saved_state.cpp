#include "saved_state.hpp"

#include <filesystem>
#include <fstream>

#include "files.hpp"
#include "wire.hpp"

namespace pcgbandit {
namespace {

namespace fs = std::filesystem;
using wire::Packed;

constexpr int stateFormat = 1;

fs::path usual(const fs::path& folder) { return folder / "state.msgpack"; }

// Allclean spares this copy. It is written only if the user has made it.
fs::path kept(const fs::path& folder) {
    return folder.parent_path().parent_path() / "system/PCGBandit.state.msgpack";
}

bool present(const fs::path& path) {
    std::error_code error;
    return fs::exists(path, error);
}

}  // namespace

SavedState SavedState::read(const std::string& folder) {
    SavedState state;
    const bool cleaned = !present(usual(folder));
    const fs::path path = cleaned ? kept(folder) : usual(folder);
    std::ifstream file(path, std::ios::binary);
    std::error_code error;
    const std::uintmax_t size = fs::file_size(path, error);
    if (!file || (cleaned && size == 0)) return state;
    std::string bytes(std::min<std::uintmax_t>(size, wire::maxMessage + 1), 0);
    file.read(bytes.data(), std::streamsize(bytes.size()));
    const wire::Node root = wire::Node::unpack(bytes);
    if (root["format"].integer(0, 1 << 30) != stateFormat)
        throw Invalid("it is of another format version");
    for (const auto& [key, choice] : root["choices"].items()) {
        state.choices.try_emplace(key, choice["name"].text(), choice["config"].settings());
    }
    state.learner = root["learner"].binary();
    return state;
}

bool SavedState::write(const std::string& folder) const {
    wire::Items arms;
    for (const auto& [key, arm] : choices)
        arms.emplace_back(key, Packed::map({{"name", arm.name}, {"config", arm.config}}));
    const Packed packed =
        Packed::map({{"format", stateFormat},
                     {"choices", Packed::map(arms)},
                     {"learner", Packed::binary(learner.data(), learner.size())}});
    return writeWhole(usual(folder), packed.bytes()) &&
           (!present(kept(folder)) || writeWhole(kept(folder), packed.bytes()));
}

std::string SavedState::setAside(const std::string& folder) {
    std::string aside;
    int number = 0;
    do {
        aside = folder + "/state.damaged-" + std::to_string(++number) + ".msgpack";
    } while (present(aside));
    std::error_code error;
    if (present(usual(folder))) {
        fs::rename(usual(folder), aside, error);
    } else {
        fs::copy_file(kept(folder), aside, error);  // The next save replaces it.
    }
    return error ? "" : aside;
}

}  // namespace pcgbandit

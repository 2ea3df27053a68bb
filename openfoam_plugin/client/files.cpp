#include "files.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

namespace pcgbandit {
namespace {

bool write(const std::string& path, int flags, std::string_view bytes) {
    const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
    if (file < 0) return false;
    // A write past `ulimit -f` would end the process with SIGXFSZ.
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    int cause = rlim_t(lseek(file, 0, SEEK_END)) + bytes.size() > limit.rlim_cur ? EFBIG : 0;
    while (!cause && !bytes.empty()) {
        const ssize_t written = ::write(file, bytes.data(), bytes.size());
        if (written >= 0) bytes.remove_prefix(std::size_t(written));
        if (written < 0 && errno != EINTR) cause = errno;
    }
    if (close(file) && !cause) cause = errno;
    errno = cause;
    return !cause;
}

}  // namespace

bool writeWhole(const std::string& path, const std::string& bytes) {
    const std::string draft = path + ".part" + std::to_string(getpid());
    std::error_code error;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
    if (write(draft, O_CREAT | O_TRUNC, bytes) && rename(draft.c_str(), path.c_str()) == 0)
        return true;
    const int cause = error ? error.value() : errno;
    unlink(draft.c_str());
    errno = cause;
    return false;
}

bool append(const std::string& path, std::string_view bytes) {
    return bytes.empty() || write(path, O_APPEND, bytes);
}

}  // namespace pcgbandit

#include "private_server.hpp"

#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "settings.hpp"

namespace pcgbandit {
namespace {

// The interpreter that built the library
constexpr char builtFor[] =
#include "generated/python.inc"
    ;

// The shell leaves at once, so the server is no child for the host to wait for. A huge limit on the
// stack would make the server's threads too large to start.
constexpr char launcher[] = "ulimit -S -s 8192 2>/dev/null; \"$@\" <&1 &";

// How the names of the variables start that would load the job's tools into Python, or make it look
// like a rank
const char* const withheld[] = {"LD_PRELOAD=", "LD_AUDIT=", "LC_ALL=", "OMPI_", "OPAL_",
                                "ORTE_",       "PRTE_",     "PMI_",    "PMIX_", "I_MPI_",
                                "MPI",         "MV2_",      "HYDRA_",  "PALS_", "SLURM_"};
const char* const essential[] = {"HOME=", "PATH="};

constexpr std::size_t keptOutput = 500;  // bytes, for a line of a warning

std::vector<std::string> variables(PrivateServer::Environment environment) {
    std::vector<std::string> passed = {"LC_ALL=C.UTF-8"};
    for (char** variable = environ; variable && *variable; ++variable) {
        const auto among = [&](const auto& starts) {
            return std::any_of(std::begin(starts), std::end(starts), [&](const char* start) {
                return std::strncmp(*variable, start, std::strlen(start)) == 0;
            });
        };
        if (environment == PrivateServer::Environment::job ? !among(withheld) : among(essential))
            passed.emplace_back(*variable);
    }
    return passed;
}

// A socket's path holds at most 107 bytes, so it cannot lie in the case or in just any TMPDIR.
std::string makePrivateFolder() {
    const char* const parents[] = {std::getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (const char* parent : parents) {
        if (!parent || *parent != '/' || std::strlen(parent) > 70) continue;
        std::string folder = std::string(parent) + "/pcgbandit-XXXXXX";
        if (mkdtemp(folder.data())) return folder;
    }
    throw Invalid("there is no folder for its socket; set TMPDIR to a short, writable one");
}

std::vector<char*> pointersTo(std::vector<std::string>& texts) {
    std::vector<char*> pointers;
    for (std::string& text : texts) pointers.push_back(text.data());
    pointers.push_back(nullptr);
    return pointers;
}

}  // namespace

std::string PrivateServer::python() {
    const char* named = std::getenv("PCGBANDIT_PYTHON");
    return named && *named ? named : builtFor;
}

PrivateServer::PrivateServer(Environment environment) : folder_(makePrivateFolder()) {
    // A host that adopts orphans would get the server back from the shell.
    int adopts = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &adopts);
    prctl(PR_SET_CHILD_SUBREAPER, 0L);
    const int error = launch(environment);
    prctl(PR_SET_CHILD_SUBREAPER, long(adopts));
    if (!error) return;
    rmdir(folder_.c_str());
    throw Invalid(std::string("cannot run /bin/sh: ") + std::strerror(error));
}

int PrivateServer::launch(Environment environment) {
    std::vector<std::string> arguments = {"/bin/sh", "-c", launcher, "sh", python()};
    arguments.insert(arguments.end(), {"-P", "-m", "pcgbandit_server.service.private", folder_});
    std::vector<std::string> passed = variables(environment);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
    // In a session of its own it outlives a Ctrl-C just long enough to remove its folder.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    const int error = posix_spawn(&processGroup_, arguments[0].c_str(), &actions, &attributes,
                                  pointersTo(arguments).data(), pointersTo(passed).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return error;
    }
    lifeline_ = ends[0];
    while (waitpid(processGroup_, nullptr, 0) < 0 && errno == EINTR) continue;
    return 0;
}

bool PrivateServer::ended() {
    char text[1 << 14];
    const ssize_t size = recv(lifeline_, text, sizeof text, MSG_DONTWAIT);
    if (size <= 0) return size == 0 || errno != EAGAIN;
    output_.append(text, std::size_t(size));
    output_.erase(0, output_.size() - std::min(output_.size(), keptOutput));
    return recv(lifeline_, text, 1, MSG_DONTWAIT | MSG_PEEK) == 0;
}

std::string PrivateServer::lastWords() const {
    const std::string text = output_.substr(0, output_.find_last_not_of(" \n") + 1);
    return text.substr(text.rfind('\n') + 1);
}

PrivateServer::~PrivateServer() {
    // It holds nothing that the plugin has not stored. While it lives, its group's id is its own.
    if (!ended()) kill(-processGroup_, SIGKILL);
    close(lifeline_);
    unlink((folder_ + "/socket").c_str());
    rmdir(folder_.c_str());
}

}  // namespace pcgbandit

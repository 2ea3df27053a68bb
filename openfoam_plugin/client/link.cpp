#include "link.hpp"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <zmq.hpp>

#include "linalg/meter.hpp"
#include "wire.hpp"

namespace pcgbandit {
namespace {

bool startsWith(const std::string& text, const char* start) { return text.rfind(start, 0) == 0; }

bool staysOnThisMachine(const std::string& address) {
    if (startsWith(address, "ipc://")) return true;
    const std::string host = address.substr(6, address.rfind(':') - 6);
    return host == "localhost" || host == "[::1]" ||
           (startsWith(host, "127.") && host.find_first_not_of("0123456789.") == host.npos);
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

struct Link::Socket {
    zmq::context_t context;
    zmq::socket_t dealer;
};

Link::Link(std::string address, std::string keyFile)
    : socket_(std::make_unique<Socket>()),
      address_(std::move(address)),
      keyFile_(std::move(keyFile)) {
    if (!address_.empty()) {
        connect();
        return;
    }
    folder_ = makePrivateFolder();
    address_ = "ipc://" + folder_ + "/socket";
    try {
        connect();
        startServer();
    } catch (const std::exception&) {
        removeFolder();
        throw;
    }
}

void Link::connect() {
    zmq::socket_t& dealer = socket_->dealer = {socket_->context, zmq::socket_type::dealer};
    dealer.set(zmq::sockopt::linger, 0);
    dealer.set(zmq::sockopt::sndhwm, 2);
    dealer.set(zmq::sockopt::rcvhwm, 4);
    dealer.set(zmq::sockopt::maxmsgsize, std::int64_t(wire::maxMessage));
    if (!ownsServer()) {
        secure(address_, keyFile_);
        dealer.set(zmq::sockopt::ipv6, address_.find('[') != address_.npos);
        // Without heartbeats, a cut network is noticed only after many minutes.
        dealer.set(zmq::sockopt::heartbeat_ivl, 2000);
        dealer.set(zmq::sockopt::heartbeat_timeout, 6000);
        dealer.set(zmq::sockopt::connect_timeout, 2000);
    } else {
        dealer.set(zmq::sockopt::reconnect_ivl, 5);
    }
    dealer.connect(address_);
}

void Link::secure(const std::string& address, const std::string& keyFile) {
    if (!startsWith(address, "ipc://") && !startsWith(address, "tcp://")) {
        throw Invalid("'" + address +
                      "' is not an address; use tcp://HOST:PORT, ipc://PATH or none");
    }
    if (keyFile.empty()) {
        if (staysOnThisMachine(address)) return;
        throw Invalid(
            address +
            " is not on this machine, so it needs keys; set PCGBANDIT_KEYS to a client key file");
    }
    std::ifstream file(keyFile);
    std::map<std::string, std::string> keys;
    for (std::string name, key; keys.size() < 3 && file >> name >> key;) keys[name] = key;
    for (const char* name : {"server", "public", "secret"}) {
        if (keys[name].size() != 40) {
            throw Invalid(keyFile +
                          " is not a readable client key file; make one with 'pcgbandit keys'");
        }
    }
    socket_->dealer.set(zmq::sockopt::curve_serverkey, keys["server"]);
    socket_->dealer.set(zmq::sockopt::curve_publickey, keys["public"]);
    socket_->dealer.set(zmq::sockopt::curve_secretkey, keys["secret"]);
}

void Link::startServer() {
    stopServer();
    const char* named = std::getenv("PCGBANDIT_PYTHON");
    const std::string python = named && *named ? named : "python3";
    std::vector<std::string> arguments = {
        python, "-E", "-P", "-m", "pcgbandit_server.service.private", folder_};
    // Not the job's: its preloads, library paths and MPI variables would reach Python.
    std::vector<std::string> environment = {"LC_ALL=C.UTF-8"};
    for (const std::string name : {"HOME", "PATH"}) {
        if (const char* value = std::getenv(name.c_str()))
            environment.push_back(name + "=" + value);
    }

    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) throw Invalid(std::string("no pipe: ") + std::strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    // In a session of its own it outlives a Ctrl-C just long enough to remove its folder.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t process;
    const int error = posix_spawnp(&process, python.c_str(), &actions, &attributes,
                                   pointersTo(arguments).data(), pointersTo(environment).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    if (error) {
        close(ends[1]);
        throw Invalid("cannot run " + python + ": " + std::strerror(error) +
                      "; run 'pcgbandit doctor'");
    }
    process_ = process;
    lifeline_ = ends[1];
}

bool Link::serverEnded() {
    if (process_ > 0 && waitpid(process_, nullptr, WNOHANG) != 0) process_ = -1;
    return ownsServer() && process_ < 0;
}

void Link::stopServer() {
    if (lifeline_ >= 0) close(lifeline_);
    lifeline_ = -1;
    // It holds nothing that the plugin has not stored.
    if (process_ > 0 && !serverEnded()) {
        kill(process_, SIGKILL);
        for (const double end = wallSeconds() + 0.5; !serverEnded() && wallSeconds() < end;)
            usleep(200);
    }
}

void Link::removeFolder() {
    if (folder_.empty()) return;
    unlink((folder_ + "/socket").c_str());
    rmdir(folder_.c_str());
}

Link::~Link() {
    stopServer();
    removeFolder();
}

bool Link::send(const std::string& message) {
    return socket_->dealer.send(zmq::buffer(message), zmq::send_flags::dontwait).has_value();
}

std::optional<std::string> Link::receive(double waitSeconds) {
    zmq::message_t message;
    socket_->dealer.set(zmq::sockopt::rcvtimeo, int(1000 * waitSeconds));
    try {
        if (socket_->dealer.recv(message)) return message.to_string();
    } catch (const zmq::error_t& error) {
        if (error.num() != EINTR) throw;
    }
    return std::nullopt;
}

}  // namespace pcgbandit

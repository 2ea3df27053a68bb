#include "link.hpp"

#include <fstream>
#include <map>
#include <zmq.hpp>

#include "headroom.hpp"
#include "wire.hpp"

namespace pcgbandit {
namespace {

constexpr int queuedReports = 2, queuedReplies = 4;  // More would only be stale.
// Milliseconds. Without heartbeats, a cut network is noticed only after many minutes.
constexpr int heartbeat = 2000, missedHeartbeats = 3;
// Milliseconds between tries. The default of 100 would double the wait for a private server.
constexpr int startingRetry = 5;

bool startsWith(const std::string& text, const char* start) { return text.rfind(start, 0) == 0; }

bool staysOnThisMachine(const std::string& address) {
    if (startsWith(address, "ipc://")) return true;
    const std::string host = address.substr(6, address.rfind(':') - 6);
    return host == "localhost" || host == "[::1]" ||
           (startsWith(host, "127.") && host.find_first_not_of("0123456789.") == host.npos);
}

void useKeys(zmq::socket_t& dealer, const std::string& keyFile) {
    std::ifstream file(keyFile);
    std::map<std::string, std::string> keys;
    for (std::string name, key; keys.size() < 3 && file >> name >> key;) keys[name] = key;
    for (const char* name : {"server", "public", "secret"}) {
        if (keys[name].size() != 40) {
            throw Invalid(keyFile +
                          " is not a readable client key file; make one with 'pcgbandit keys'");
        }
    }
    dealer.set(zmq::sockopt::curve_serverkey, keys["server"]);
    dealer.set(zmq::sockopt::curve_publickey, keys["public"]);
    dealer.set(zmq::sockopt::curve_secretkey, keys["secret"]);
}

}  // namespace

struct Link::Socket {
    zmq::context_t context;
    zmq::socket_t dealer{context, zmq::socket_type::dealer};  // The first starts the threads.
};

Link::Link() {
    const Headroom headroom;
    socket_ = std::make_unique<Socket>();
}

Link::~Link() = default;

void Link::connect(const std::string& address, const std::string& keyFile, bool starting) {
    if (!startsWith(address, "ipc://") && !startsWith(address, "tcp://")) {
        throw Invalid("'" + address +
                      "' is not an address; use tcp://HOST:PORT, ipc://PATH or none");
    }
    if (keyFile.empty() && !staysOnThisMachine(address)) {
        throw Invalid(
            address +
            " is not on this machine, so it needs keys; set PCGBANDIT_KEYS to a client key file");
    }
    zmq::socket_t& dealer = socket_->dealer = {socket_->context, zmq::socket_type::dealer};
    dealer.set(zmq::sockopt::linger, 0);
    dealer.set(zmq::sockopt::sndhwm, queuedReports);
    dealer.set(zmq::sockopt::rcvhwm, queuedReplies);
    dealer.set(zmq::sockopt::maxmsgsize, std::int64_t(wire::maxMessage));
    if (!keyFile.empty()) useKeys(dealer, keyFile);
    if (startsWith(address, "tcp://")) {
        dealer.set(zmq::sockopt::ipv6, address.find('[') != address.npos);
        dealer.set(zmq::sockopt::heartbeat_ivl, heartbeat);
        dealer.set(zmq::sockopt::heartbeat_timeout, missedHeartbeats * heartbeat);
        dealer.set(zmq::sockopt::connect_timeout, heartbeat);
    }
    if (starting) dealer.set(zmq::sockopt::reconnect_ivl, startingRetry);
    dealer.connect(address);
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

// The socket to a server.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace pcgbandit {

// Each call throws std::exception with the cause of a failure.
class Link {
public:
    Link();
    ~Link();

    // Replaces the socket, and drops what it holds. `starting`: the server will be up in a moment.
    void connect(const std::string& address, const std::string& keyFile, bool starting);
    // Never waits. Returns false if the message could not be queued.
    bool send(const std::string& message);
    std::optional<std::string> receive(double waitSeconds);

private:
    struct Socket;
    std::unique_ptr<Socket> socket_;
};

}  // namespace pcgbandit

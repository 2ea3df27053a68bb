// The socket to a server, and the private server's process.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace pcgbandit {

class Link {
public:
    // An empty address starts a private server. Throws std::exception with the cause.
    Link(std::string address, std::string keyFile);
    // Ends the private server, within half a second.
    ~Link();

    // Replaces the socket, and drops what it holds.
    void connect();
    // Never waits. Returns false if the message could not be queued.
    bool send(const std::string& message);
    std::optional<std::string> receive(double waitSeconds);

    bool ownsServer() const { return !folder_.empty(); }
    // Whether the private server has exited
    bool serverEnded();
    void startServer();

private:
    void secure(const std::string& address, const std::string& keyFile);
    void stopServer();
    void removeFolder();

    struct Socket;
    std::unique_ptr<Socket> socket_;
    std::string address_, keyFile_, folder_;
    int process_ = -1, lifeline_ = -1;
};

}  // namespace pcgbandit

// When to speak to the server and when to give up on it. Whatever it does costs one warning.
#pragma once

#include "journal.hpp"
#include "linalg/meter.hpp"
#include "link.hpp"
#include "private_server.hpp"
#include "reply.hpp"

namespace pcgbandit {

class Conversation {
public:
    // `address` is empty for a private server, or "none".
    Conversation(std::string job, const std::string& address, const std::string& keyFile,
                 Speaker warn);

    enum class Turn { wait, report, introduce };
    // Whether a report is due, and whether it must start from the hello. `urgent` overrides the
    // server's interval.
    Turn turn(bool urgent);
    // Whether nothing is awaited, and nothing is due unless it is urgent
    bool resting() const { return answered() && known_ && wallSeconds() - sentAt_ < interval_; }
    void send(wire::Items report);
    // The next sound reply. With `wait`, blocks until the last report is answered or the server is
    // given up on.
    std::optional<Reply> listen(std::size_t streams, double wait);

    void reintroduce() { known_ = false; }
    bool open() const { return link_ != nullptr; }
    bool answered() const { return answered_ == sent_; }
    // Warns if the server never answered.
    void close();

    static constexpr double patience = 10;  // seconds of silence before the warning

private:
    void complain(const std::string& cause);
    void connect();
    void startServer();
    void checkServer();
    void giveUp(const std::string& cause);

    std::string job_, address_, keyFile_;
    Speaker warn_;
    std::unique_ptr<Link> link_;
    std::optional<PrivateServer> server_;
    PrivateServer::Environment environment_ = PrivateServer::Environment::job;
    std::string firstFailure_;  // what the private server said when it could not start
    long sent_ = 0, answered_ = 0;
    double sentAt_ = 0, silentSince_ = 0, interval_ = 0;
    bool heard_ = false, known_ = false, resent_ = false, silent_ = false, warned_ = false;
    int restarts_ = 0;
};

}  // namespace pcgbandit

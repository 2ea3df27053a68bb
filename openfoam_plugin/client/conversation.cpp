#include "conversation.hpp"

#include <algorithm>
#include <utility>

namespace pcgbandit {
namespace {

constexpr double retrySeconds = 2;    // far above the time of an answer
constexpr double lookSeconds = 0.05;  // while waiting, between looks at the private server
constexpr int maxRestarts = 2;        // A server that keeps dying costs a start-up each time.
constexpr int maxRepliesAtOnce = 8;   // so that a flood of them cannot hold up a solve
constexpr char silence[] = "does not answer; check that it runs, and its address and keys";

}  // namespace

Conversation::Conversation(std::string job, const std::string& address, const std::string& keyFile,
                           Speaker warn)
    : job_(std::move(job)),
      address_(address),
      keyFile_(address.empty() ? "" : keyFile),
      warn_(std::move(warn)) {
    if (address == "none") return;
    try {
        link_ = std::make_unique<Link>();
        address.empty() ? startServer() : connect();
    } catch (const std::exception& error) {
        giveUp(std::string("is not available: ") + error.what());
    }
}

void Conversation::connect() {
    link_->connect(server_ ? server_->address() : address_, keyFile_, server_.has_value());
}

void Conversation::startServer() {
    server_.emplace(environment_);
    connect();
    known_ = false;
    answered_ = sent_;
}

void Conversation::complain(const std::string& cause) {
    if (std::exchange(warned_, true)) return;
    warn_("The server " + (address_.empty() ? "" : "at " + address_ + " ") + cause +
          ". The run goes on with the best choice known so far.");
}

void Conversation::giveUp(const std::string& cause) {
    complain(cause);
    server_.reset();
    link_.reset();
}

void Conversation::checkServer() {
    if (!server_ || !server_->ended()) return;
    const std::string words = server_->lastWords(), said = words.empty() ? "" : " (" + words + ")";
    if (heard_) {
        const std::string cause =
            "has ended unexpectedly" + said + "; if that recurs, run 'pcgbandit doctor'";
        if (++restarts_ > maxRestarts) return giveUp(cause);
        complain(cause);
    } else if (environment_ == PrivateServer::Environment::job) {
        environment_ = PrivateServer::Environment::bare;
        firstFailure_ = said;
    } else {
        return giveUp("cannot start under " + PrivateServer::python() + firstFailure_ +
                      "; set PCGBANDIT_PYTHON to a Python that has pcgbandit, or run "
                      "'pcgbandit doctor'");
    }
    try {
        startServer();
    } catch (const std::exception& error) {
        giveUp(std::string("is not available: ") + error.what());
    }
}

Conversation::Turn Conversation::turn(bool urgent) {
    if (!link_) return Turn::wait;
    const double waited = wallSeconds() - sentAt_;
    if (!answered()) return waited > retrySeconds ? Turn::introduce : Turn::wait;
    if (!known_) return silent_ && waited < retrySeconds ? Turn::wait : Turn::introduce;
    return urgent || waited >= interval_ ? Turn::report : Turn::wait;
}

void Conversation::send(wire::Items report) {
    sentAt_ = wallSeconds();
    if (answered()) silentSince_ = sentAt_;
    report.insert(report.begin(), {{"protocol", wire::protocolVersion},
                                   {"job", job_},
                                   {"sequence", ++sent_},
                                   {"answered", answered_}});
    try {
        const std::string bytes = wire::Packed::map(report).bytes();
        known_ = link_->send(bytes);
        if (known_) return;
        // The queue is full of stale reports, or ZeroMQ has given the peer up for good, as it does
        // after an oversized reply or a refused handshake.
        connect();
        known_ = link_->send(bytes);
    } catch (const std::exception& error) {
        giveUp(std::string("cannot be reached: ") + error.what());
    }
}

std::optional<Reply> Conversation::listen(std::size_t streams, double wait) {
    const double deadline = wallSeconds() + (silent_ ? 0 : wait);
    for (int replies = 0; link_ && !answered() && replies < maxRepliesAtOnce;) {
        try {
            const double left =
                silent_ ? 0 : std::clamp(deadline - wallSeconds(), 0.0, lookSeconds);
            if (const auto bytes = link_->receive(left)) {
                ++replies;
                Reply reply(*bytes, streams);
                if (!reply.error.empty()) throw Invalid("it refused a report: " + reply.error);
                if (reply.job != job_ || reply.sequence > sent_)
                    throw Invalid("it answers another job");
                if (reply.sequence <= answered_) continue;
                answered_ = reply.sequence;
                heard_ = true;
                silentSince_ = wallSeconds();
                // Twice in a row would have us repeat the hello at every step.
                silent_ = reply.resend && resent_;
                resent_ = reply.resend;
                known_ &= !reply.resend;
                interval_ = reply.interval.value_or(interval_);
                return reply;
            }
            checkServer();
            if (wallSeconds() - silentSince_ > patience) {
                silent_ = true;
                complain(silence);
            }
            if (left == 0) break;
        } catch (const std::exception& error) {
            ++replies;
            silent_ = true;
            complain(std::string("sent a reply that cannot be used (") + error.what() + ")");
        }
    }
    return std::nullopt;
}

void Conversation::close() {
    // A short run may end before its own server is up.
    if (link_ && !answered() && (heard_ || !server_)) complain(silence);
    server_.reset();
    link_.reset();
}

}  // namespace pcgbandit

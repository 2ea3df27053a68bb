// One solve: the chosen arm, then if need be the leader, then the user's own solver.
#pragma once

#include "host.hpp"
#include "session.hpp"

namespace pcgbandit {

class Solve {
public:
    // `started` is the wall clock at the host's entry. Collective.
    static Performance run(Session& session, Stream& stream, Host& host, double started);

private:
    Solve(Session& session, Stream& stream, Host& host, double started)
        : session_(session), stream_(stream), host_(host), started_(started) {}

    bool dumpIsDue() const;
    bool begin();
    void play();
    ArmResult rescue(const ArmResult& first);

    // Each returns how the arm ended, with a normalised residual.
    ArmResult attempt(const Method& method, std::uint16_t id, const Caps& caps);
    ArmResult attemptOurs(const Method& method, const Caps& caps);
    ArmResult attemptStock(const Method& method, const Caps& caps, int maxIter);
    ArmResult finishWithOwn();
    void prepareHost(const Method& method, ArmResult& result);
    ArmResult resultOf(const Performance& performance, const Method& method);

    bool isOwn(const Method& method) const;
    double productsPerIteration(const Method& method) const;
    double productWork() const { return 2.0 * host_.system().rows + host_.system().faces; }
    int iterationLimit(const Method& method) const;
    Residual& residual() const { return mesh_->residual; }
    double target() const { return host_.tolerances.target(performance_.initial); }
    bool multigridStandsBy(const Method& method) const;
    bool bindsMaxIter(const Method& method) const;
    void publish();
    double cap(const Caps& caps) const;
    void record(const ArmResult& first, double cost);

    Session& session_;
    Stream& stream_;
    Host& host_;
    const double started_;

    Choice choice_{};
    Meter meter_{true};
    // Holds this solve's first guess and residual, once they have been taken.
    std::shared_ptr<MeshContext> mesh_;
    Performance performance_;
    double normFactor_ = 1, overhead_ = 0;
    // Whether the tolerance lies below rounding, so that the entry relies on its maxIter
    bool fixedWork_ = false;
    bool rescued_ = false, outOfMemory_ = false;
};

}  // namespace pcgbandit

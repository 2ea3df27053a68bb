// One method's attempt at one solve: passes of flexible CG, each judged by the true residual.
#pragma once

#include "workspace.hpp"

namespace pcgbandit {

class Workspace::Attempt {
public:
    Attempt(Workspace& workspace, const Method& method, const Request& request, Meter& meter,
            Outcome& outcome)
        : w_(workspace),
          residual_(w_.residual_),
          method_(method),
          request_(request),
          meter_(meter),
          outcome_(outcome) {}

    // Throws a Failure if a set-up fails.
    void run();

private:
    void prepare();
    void rebuild();
    bool stale() const { return entry_ && entry_->version != residual_.version(); }

    template <class T>
    Status converge(FlexibleCg<T>& cg, LinearMap<T>& a, LinearMap<T>& preconditioner,
                    History* history);
    template <class T>
    Status descend(FlexibleCg<T>& cg, LinearMap<T>& a, LinearMap<T>& preconditioner, double goal,
                   double patience);
    template <class T>
    void start(FlexibleCg<T>& cg);
    template <class T>
    Status step(FlexibleCg<T>& cg, LinearMap<T>& a, LinearMap<T>& preconditioner);
    bool accepted(double previousNorm);
    void completeMinIterations();

    Workspace& w_;
    Residual& residual_;
    const Method& method_;
    const Request& request_;
    Meter& meter_;
    Outcome& outcome_;

    SetUpCache::Entry* entry_ = nullptr;
    std::unique_ptr<LinearMap<double>> borrowed_;
    double deadline_ = unlimited;
    double unit_ = 1;        // of the residual that CG holds
    double recurrence_ = 0;  // CG's own idea of the norm
};

}  // namespace pcgbandit

// Times every solver from outside, and recomputes the residuals of those that PCGBANDIT_AUDIT
// names. It judges stock solvers and ours alike. See docs/formats.md.
#pragma once

namespace pcgbandit {

// While it lives, the solvers that were registered before it are wrapped.
struct Audit {
    Audit();
    ~Audit();
};

}  // namespace pcgbandit

// Times solvers from outside and recomputes their residuals, for `compare`, benchmarks and tests.
// It uses nothing else of the plugin, so it judges stock solvers and ours alike.
#pragma once

namespace pcgbandit {

// While it lives, the solvers that PCGBANDIT_AUDIT names are wrapped. See docs/formats.md.
struct Audit {
    Audit();
    ~Audit();
};

}  // namespace pcgbandit

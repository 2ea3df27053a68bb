#include "patched_system.hpp"

#include <algorithm>

#include "linalg/kernels/kernels.hpp"

namespace pcgbandit {
namespace {

template <class T>
std::uint64_t fingerprintOf(const T* data, Index size, std::uint64_t seed) {
    return kernels().fingerprint(size * sizeof(T), data, seed);
}

}  // namespace

void PatchedSystem::addRowSums(double* sums, bool foreignOnly) const {
    for (const Patch& p : patches_) {
        for (Index f = 0; p.foreign >= foreignOnly && f < p.faces; ++f)
            sums[p.rows[f]] -= p.coefficients[f];
    }
}

std::vector<Index> PatchedSystem::rows(bool foreignOnly) const {
    std::vector<Index> rows;
    for (const Patch& p : patches_) {
        if (p.foreign >= foreignOnly) rows.insert(rows.end(), p.rows, p.rows + p.faces);
    }
    std::sort(rows.begin(), rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    return rows;
}

Index PatchedSystem::fixedCount() const {
    Index count = 0;
    for (const Patch& p : patches_) count += p.foreign ? 0 : p.faces;
    return count;
}

void PatchedSystem::fixedValues(double* values) const {
    for (const Patch& p : patches_) {
        for (Index f = 0; !p.foreign && f < p.faces; ++f) *values++ = -p.coefficients[f];
    }
}

std::uint64_t PatchedSystem::topologyFingerprint() const {
    const System& s = system_;
    std::uint64_t hash =
        fingerprintOf(s.neighbour, s.faces, fingerprintOf(s.owner, s.faces, s.rows));
    for (const Patch& p : patches_) hash = p.foreign ? hash : fingerprintOf(p.rows, p.faces, hash);
    // A sliding patch may change its faces. Only the rows that it touches are built on.
    const std::vector<Index> touched = rows(true);
    return touched.empty() ? hash : fingerprintOf(touched.data(), Index(touched.size()), hash + 1);
}

std::uint64_t PatchedSystem::valueFingerprint() const {
    std::uint64_t hash = 0;
    for (const Patch& p : patches_)
        hash = fingerprintOf(p.coefficients, p.faces, hash + p.foreign * component_);
    return hash;
}

}  // namespace pcgbandit

// A system whose interfaces are patches, as in OpenFOAM: face f of a patch gives its row the entry
// minus coefficients[f], against the value across the face. A host adds what lies across.
#pragma once

#include <tuple>

#include "system.hpp"

namespace pcgbandit {

class PatchedSystem : public Interfaces {
public:
    PatchedSystem() = default;
    PatchedSystem(const PatchedSystem&) = delete;

    const System& system() const { return system_; }

    void addRowSums(double* sums, bool foreignOnly) const override;
    std::vector<Index> rows(bool foreignOnly) const override;
    Index fixedCount() const override;
    void fixedValues(double* values) const override;
    std::uint64_t topologyFingerprint() const override;
    std::uint64_t valueFingerprint() const override;

protected:
    struct Patch {
        int id;  // the host's
        Index faces;
        const Index* rows;
        const double* coefficients;
        bool foreign;
    };

    // The host's own array, or a copy in builds with other labels or scalars than ours
    template <class Ours, class List>
    const Ours* borrow(const List& list) {
        if constexpr (std::is_same_v<const Ours*, decltype(list.cdata())>) {
            return list.cdata();
        } else {
            auto& copies = std::get<std::vector<std::vector<Ours>>>(copies_);
            return copies.emplace_back(list.begin(), list.end()).data();
        }
    }

    System system_{};
    std::vector<Patch> patches_;
    int component_ = 0;  // of a vector, which a foreign patch may treat in its own way

private:
    std::tuple<std::vector<std::vector<Index>>, std::vector<std::vector<double>>> copies_;
};

}  // namespace pcgbandit

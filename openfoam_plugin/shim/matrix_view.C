#include "matrix_view.H"

#include "cyclicAMILduInterface.H"
#include "cyclicLduInterface.H"
#include "cyclicLduInterfaceField.H"
#include "processorLduInterface.H"
#include "processorLduInterfaceField.H"

#include "linalg/kernels/kernels.hpp"

using namespace Foam;

namespace pcgbandit {
namespace {

template <class Ours, class Theirs>
const Ours* borrow(const UList<Theirs>& list, std::vector<Ours>& copy) {
    if constexpr (std::is_same_v<Ours, Theirs>) {
        return list.cdata();
    } else {
        copy.assign(list.begin(), list.end());
        return copy.data();
    }
}

template <class T>
std::uint64_t fingerprintOf(const UList<T>& list, std::uint64_t seed) {
    return kernels().fingerprint(list.size_bytes(), list.cdata(), seed);
}

// Calls use(field) if the interface joins cells in pairs.
template <class Use>
bool ifPaired(const lduInterfaceField& field, Use use) {
    if (const auto* processor = isA<processorLduInterfaceField>(field)) {
        return isA<processorLduInterface>(field.interface()) && use(*processor);
    }
    const auto* cyclic = isA<cyclicLduInterfaceField>(field);
    return cyclic && isA<cyclicLduInterface>(field.interface()) && use(*cyclic);
}

std::vector<Global> globalRows(const labelUList& rows, const Partition& partition) {
    std::vector<Global> global(rows.begin(), rows.end());
    for (Global& row : global) row += partition.first();
    return global;
}

}  // namespace

MatrixView::MatrixView(const lduMatrix& matrix, const FieldField<Field, scalar>& coefficients,
                       const lduInterfaceFieldPtrsList& fields, solveScalarField& psi,
                       const solveScalarField& source, direction component)
    : matrix_(matrix),
      coefficients_(coefficients),
      fields_(fields),
      psi_(psi),
      component_(component) {
    foreignFields_.resize(fields.size());
    forAll(fields, patch) {
        if (!fields.set(patch)) continue;
        const bool fixed =
            ifPaired(fields[patch], [](const auto& field) { return !field.doTransform(); });
        all_.push_back(patch);
        (fixed ? fixed_ : foreign_).push_back(patch);
        if (!fixed) foreignFields_.set(patch, &fields[patch]);
    }
    const double* upper = borrow(matrix.upper(), upper_);
    system_ = {Index(matrix.diag().size()),
               Index(matrix.upper().size()),
               borrow(matrix.lduAddr().lowerAddr(), owner_),
               borrow(matrix.lduAddr().upperAddr(), neighbour_),
               borrow(matrix.diag(), diagonal_),
               upper,
               matrix.symmetric() ? upper : borrow(matrix.lower(), lower_),
               this,
               source.cdata(),
               psi.data()};
}

void MatrixView::add(const double* x, double* y, bool foreignOnly) {
    if (all_.empty()) return;
    const FieldAlias alias(x, system_.rows);
    FieldAlias result(y, system_.rows);
    // A jump cyclic adds its jump only for the field's own object.
    const solveScalarField& in = x == psi_.cdata() ? psi_ : alias;
    const lduInterfaceFieldPtrsList& fields = foreignOnly ? foreignFields_ : fields_;
    const label firstRequest = UPstream::nRequests();
    matrix_.initMatrixInterfaces(true, coefficients_, fields, in, result, component_);
    matrix_.updateMatrixInterfaces(true, coefficients_, fields, in, result, component_,
                                   firstRequest);
}

void MatrixView::addRowSums(double* sums, bool foreignOnly) const {
    for (const label patch : foreignOnly ? foreign_ : all_) {
        const labelUList& rows = rowsOf(patch);
        const scalarField& coefficients = coefficientsOf(patch);
        forAll(rows, face) sums[rows[face]] -= coefficients[face];
    }
}

std::vector<Index> MatrixView::rows(bool foreignOnly) const {
    std::vector<Index> rows;
    for (const label patch : foreignOnly ? foreign_ : all_)
        rows.insert(rows.end(), rowsOf(patch).begin(), rowsOf(patch).end());
    std::sort(rows.begin(), rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    return rows;
}

Couplings MatrixView::pairs(const Patches& patches, const Partition& partition) const {
    const PstreamCommunicator comm(matrix_.mesh().comm());
    std::vector<std::vector<Global>> mine, across;
    for (const label patch : patches) {
        mine.push_back(globalRows(rowsOf(patch), partition));
        const auto* cyclic = isA<cyclicLduInterface>(fields_[patch].interface());
        across.push_back(cyclic ? globalRows(rowsOf(cyclic->neighbPatchID()), partition)
                                : mine.back());
    }
    const label firstRequest = UPstream::nRequests();
    for (std::size_t i = 0; i < patches.size(); ++i) {
        const auto* processor = isA<processorLduInterface>(fields_[patches[i]].interface());
        if (!processor) continue;
        const int peer = processor->neighbProcNo();
        const std::size_t bytes = mine[i].size() * sizeof(Global);
        comm.startReceive({peer, across[i].data(), bytes}, processor->tag());
        comm.startSend({peer, mine[i].data(), bytes}, processor->tag());
    }
    UPstream::waitRequests(firstRequest);

    Couplings couplings;
    for (std::size_t i = 0; i < patches.size(); ++i) {
        const labelUList& rows = rowsOf(patches[i]);
        solveScalarField factors(rows.size(), 1.0);
        ifPaired(fields_[patches[i]], [&](const auto& field) {
            field.transformCoupleField(factors, component_);
            return true;
        });
        forAll(rows, face) {
            couplings.row.push_back(Index(rows[face]));
            couplings.column.push_back(across[i][face]);
            couplings.value.push_back(-factors[face] * coefficientsOf(patches[i])[face]);
        }
    }
    return couplings;
}

Couplings MatrixView::fixed(const Partition& partition) { return pairs(fixed_, partition); }

Index MatrixView::fixedCount() const {
    Index count = 0;
    for (const label patch : fixed_) count += Index(rowsOf(patch).size());
    return count;
}

void MatrixView::fixedValues(double* values) const {
    for (const label patch : fixed_) {
        const scalarField& coefficients = coefficientsOf(patch);
        forAll(rowsOf(patch), face)* values++ = -coefficients[face];
    }
}

Couplings MatrixView::foreign(const Partition& partition) {
    Patches transformed;
    for (const label patch : foreign_) {
        if (ifPaired(fields_[patch], [](const auto&) { return true; }))
            transformed.push_back(patch);
    }
    Couplings couplings = pairs(transformed, partition);
    for (const label patch : foreign_) addAmi(patch, partition, couplings);
    return couplings;
}

void MatrixView::addAmi(label patch, const Partition& partition, Couplings& couplings) const {
    const auto* side = isA<cyclicAMILduInterface>(fields_[patch].interface());
    if (!side) return;
    const bool owner = side->owner();
    const auto& ami = owner ? side->AMI() : side->neighbPatch().AMI();
    const labelListList& slots = owner ? ami.srcAddress() : ami.tgtAddress();
    const scalarListList& weights = owner ? ami.srcWeights() : ami.tgtWeights();
    const scalarField& covered = owner ? ami.srcWeightsSum() : ami.tgtWeightsSum();

    labelList across(rowsOf(side->neighbPatchID()));
    for (label& row : across) row += label(partition.first());
    if (ami.distributed()) (owner ? ami.tgtMap() : ami.srcMap()).distribute(across);

    const labelUList& rows = rowsOf(patch);
    if (slots.size() != rows.size()) return;
    const auto couple = [&](label face, Global column, double weight) {
        couplings.row.push_back(Index(rows[face]));
        couplings.column.push_back(column);
        couplings.value.push_back(-weight * coefficientsOf(patch)[face]);
    };
    forAll(rows, face) {
        if (ami.applyLowWeightCorrection() && covered[face] < ami.lowWeightCorrection()) {
            couple(face, partition.first() + rows[face], 1);
            continue;
        }
        forAll(slots[face], k) {
            if (slots[face][k] < across.size())
                couple(face, across[slots[face][k]], weights[face][k]);
        }
    }
}

std::uint64_t MatrixView::topologyFingerprint() const {
    const lduAddressing& addressing = matrix_.lduAddr();
    std::uint64_t hash =
        fingerprintOf(addressing.upperAddr(), fingerprintOf(addressing.lowerAddr(), system_.rows));
    for (const label patch : all_)
        hash = fingerprintOf(rowsOf(patch), hash + bool(foreignFields_.set(patch)));
    return hash;
}

std::uint64_t MatrixView::valueFingerprint() const {
    std::uint64_t hash = foreign_.empty() ? 0 : component_;
    for (const label patch : all_) hash = fingerprintOf(coefficientsOf(patch), hash);
    return hash;
}

}  // namespace pcgbandit

#include "matrix_view.H"

#include "cyclicAMILduInterface.H"
#include "cyclicLduInterface.H"
#include "cyclicLduInterfaceField.H"
#include "processorLduInterface.H"
#include "processorLduInterfaceField.H"

using namespace Foam;

namespace pcgbandit {
namespace {

// Calls use(field) if the interface joins cells in pairs.
template <class Use>
bool ifPaired(const lduInterfaceField& field, Use use) {
    if (const auto* processor = isA<processorLduInterfaceField>(field)) {
        return isA<processorLduInterface>(field.interface()) && use(*processor);
    }
    const auto* cyclic = isA<cyclicLduInterfaceField>(field);
    return cyclic && isA<cyclicLduInterface>(field.interface()) && use(*cyclic);
}

}  // namespace

MatrixView::MatrixView(const lduMatrix& matrix, const FieldField<Field, scalar>& coefficients,
                       const lduInterfaceFieldPtrsList& fields, solveScalarField& psi,
                       const solveScalarField& source, direction component)
    : matrix_(matrix),
      coefficients_(coefficients),
      fields_(fields),
      psi_(psi),
      foreignFields_(fields.size()) {
    component_ = component;
    const lduAddressing& addressing = matrix.lduAddr();
    forAll(fields, id) {
        if (!fields.set(id)) continue;
        const bool fixed =
            ifPaired(fields[id], [](const auto& field) { return !field.doTransform(); });
        const labelUList& rows = addressing.patchAddr(id);
        patches_.push_back({int(id), Index(rows.size()), borrow<Index>(rows),
                            borrow<double>(coefficients[id]), !fixed});
        if (!fixed) foreignFields_.set(id, &fields[id]);
    }
    const double* upper = borrow<double>(matrix.upper());
    system_ = {Index(matrix.diag().size()),
               Index(matrix.upper().size()),
               borrow<Index>(addressing.lowerAddr()),
               borrow<Index>(addressing.upperAddr()),
               borrow<double>(matrix.diag()),
               upper,
               matrix.symmetric() ? upper : borrow<double>(matrix.lower()),
               this,
               source.cdata(),
               psi.data()};
}

void MatrixView::add(const double* x, double* y, bool foreignOnly) {
    if (patches_.empty()) return;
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

Couplings MatrixView::pairs(bool foreign, const Partition& partition) const {
    const PstreamCommunicator comm(matrix_.mesh().comm());
    Couplings c;
    std::vector<std::pair<const Patch*, std::size_t>> paired;  // with the place of the first face
    for (const Patch& p : patches_) {
        solveScalarField factors(p.faces, 1.0);
        const auto transform = [&](const auto& field) {
            return field.transformCoupleField(factors, component_), true;
        };
        if (p.foreign != foreign || !ifPaired(fields_[p.id], transform)) continue;
        const auto* cyclic = isA<cyclicLduInterface>(fields_[p.id].interface());
        const labelUList& across =
            matrix_.lduAddr().patchAddr(cyclic ? cyclic->neighbPatchID() : p.id);
        paired.emplace_back(&p, c.row.size());
        for (Index f = 0; f < p.faces; ++f)
            c.add(p.rows[f], partition.first() + across[f], -factors[f] * p.coefficients[f]);
    }
    // A processor patch has its own rows as columns so far, and swaps them for its neighbour's.
    std::vector<Global> mine = c.column;
    const label firstRequest = UPstream::nRequests();
    for (const auto& [p, first] : paired) {
        const auto* processor = isA<processorLduInterface>(fields_[p->id].interface());
        if (!processor) continue;
        const std::size_t bytes = p->faces * sizeof(Global);
        comm.startReceive({processor->neighbProcNo(), c.column.data() + first, bytes},
                          processor->tag());
        comm.startSend({processor->neighbProcNo(), mine.data() + first, bytes}, processor->tag());
    }
    UPstream::waitRequests(firstRequest);
    return c;
}

Couplings MatrixView::foreign(const Partition& partition) {
    Couplings couplings = pairs(true, partition);
    for (const Patch& patch : patches_) addAmi(patch, partition, couplings);
    return couplings;
}

void MatrixView::addAmi(const Patch& p, const Partition& partition, Couplings& c) const {
    const auto* side = isA<cyclicAMILduInterface>(fields_[p.id].interface());
    if (!side) return;
    const bool owner = side->owner();
    const auto& ami = owner ? side->AMI() : side->neighbPatch().AMI();
    const labelListList& slots = owner ? ami.srcAddress() : ami.tgtAddress();
    const scalarListList& weights = owner ? ami.srcWeights() : ami.tgtWeights();
    const scalarField& covered = owner ? ami.srcWeightsSum() : ami.tgtWeightsSum();

    labelList across(matrix_.lduAddr().patchAddr(side->neighbPatchID()));
    for (label& row : across) row += label(partition.first());
    if (ami.distributed()) (owner ? ami.tgtMap() : ami.srcMap()).distribute(across);

    for (Index f = 0; slots.size() == p.faces && f < p.faces; ++f) {
        if (ami.applyLowWeightCorrection() && covered[f] < ami.lowWeightCorrection()) {
            c.add(p.rows[f], partition.first() + p.rows[f], -p.coefficients[f]);
            continue;
        }
        forAll(slots[f], k) {
            if (slots[f][k] < across.size())
                c.add(p.rows[f], across[slots[f][k]], -weights[f][k] * p.coefficients[f]);
        }
    }
}

}  // namespace pcgbandit

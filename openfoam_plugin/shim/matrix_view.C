#include "matrix_view.H"

#if __has_include("cyclicAMILduInterface.H")
#include "cyclicAMILduInterface.H"
#endif
#include "cyclicLduInterface.H"
#include "cyclicLduInterfaceField.H"
#include "polyMesh.H"
#include "processorLduInterface.H"
#include "processorLduInterfaceField.H"

using namespace Foam;

namespace pcgbandit {
namespace {

// Calls use(field) if the interface joins cells in pairs.
template <class Use>
bool ifPaired(const lduInterfaceField& field, Use use) {
    if (const auto* processor = as<processorLduInterfaceField>(field)) {
        return as<processorLduInterface>(field.interface()) && use(*processor);
    }
    const auto* cyclic = as<cyclicLduInterfaceField>(field);
    return cyclic && as<cyclicLduInterface>(field.interface()) && use(*cyclic);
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
    const auto* mesh = as<polyMesh>(matrix.mesh());
    forAll(fields, id) {
        if (!fields.set(id)) continue;
        // A non-conformal coupling joins other cells in each step, as an AMI does.
        const bool slides =
            fields[id].interface().type().rfind("nonConformal", 0) == 0 && mesh && mesh->changing();
        const bool fixed =
            !slides && ifPaired(fields[id], [](const auto& field) { return !transforms(field); });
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
    addInterfaces(matrix_, coefficients_, fields, in, result, component_);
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
        const auto* cyclic = as<cyclicLduInterface>(fields_[p.id].interface());
        const labelUList& across =
            matrix_.lduAddr().patchAddr(cyclic ? neighbourOf(*cyclic) : p.id);
        paired.emplace_back(&p, c.row.size());
        for (Index f = 0; f < p.faces; ++f)
            c.add(p.rows[f], partition.first() + across[f], -factors[f] * p.coefficients[f]);
    }
    // A processor patch has its own rows as columns so far, and swaps them for its neighbour's.
    std::vector<Global> mine = c.column;
    const label firstRequest = UPstream::nRequests();
    for (const auto& [p, first] : paired) {
        const auto* processor = as<processorLduInterface>(fields_[p->id].interface());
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
    Couplings c = pairs(true, partition);
    for (const Patch& p : patches_) {
        eachAmiWeight(fields_[p.id].interface(), matrix_.lduAddr(), p.id, partition.first(),
                      [&](Index face, Global column, double weight) {
                          c.add(p.rows[face], column, -weight * p.coefficients[face]);
                      });
    }
    return c;
}

}  // namespace pcgbandit

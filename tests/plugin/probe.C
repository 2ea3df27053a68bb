// An OpenFOAM application for the tests. In each step, each fvSolution entry solves a diffusion
// equation whose answer is known. An entry's `probe` dictionary may set `sign`, `shift` (0 makes
// the matrix singular), `drift` (makes it asymmetric) and `reuse`.
#include "Time.H"
#include "argList.H"
#include "fvMatrices.H"
#include "fvcLaplacian.H"
#include "fvmLaplacian.H"
#include "zeroGradientFvPatchFields.H"
#ifdef OPENFOAM
#include "fvMeshDistribute.H"
#include "mapDistributePolyMesh.H"
#endif

using namespace Foam;

namespace {

tmp<scalarField> wave(const vectorField& points, scalar phase) {
    return sin((points & vector(7, 5, 3)) + phase);
}

// By turns: everything on the last rank, halves, everything on the first, other halves
void redistribute(fvMesh& mesh, label step) {
    const label last = UPstream::nProcs() - 1;
    labelList ranks(mesh.nCells(), step % 4 == 2 ? last : 0);
    if (step % 2) {
        forAll(ranks, cell) ranks[cell] = mesh.cellCentres()[cell][step % 4 / 2] < 0.5 ? 0 : last;
    }
#ifdef OPENFOAM
    fvMeshDistribute(mesh).distribute(ranks);
#else
    NotImplemented;
#endif
}

void probe(const fvMesh& mesh, const word& name, const dictionary& entry) {
    const dictionary options = entry.subOrEmptyDict("probe");
    const scalar time = mesh.time().value(), shift = options.lookupOrDefault<scalar>("shift", 1);
    const auto named = [&](const word& text) { return IOobject(text, "0", mesh); };
    volScalarField x(named(name), mesh, dimensionedScalar(dimless, 0), word("zeroGradient"));
    volScalarField exact(named("exact"), x);
    exact.primitiveFieldRef() = wave(mesh.cellCentres(), time);
    exact.correctBoundaryConditions();
    surfaceScalarField gamma(named("gamma"), mesh, dimensionedScalar(dimArea, 1));
    gamma.primitiveFieldRef() += 0.9 * wave(mesh.Cf().primitiveField(), 0.1 * time);

    fvScalarMatrix equation(fvc::laplacian(gamma, exact) - fvm::laplacian(gamma, x));
    const auto addShift = [&](scalar amount) {
        equation.diag() += amount * mesh.cellVolumes();
        equation.source() += amount * mesh.cellVolumes() * exact.primitiveField();
    };
    addShift(shift);
    if (const scalar drift = options.lookupOrDefault<scalar>("drift", 0)) {
        scalarField& lower = equation.lower();
        forAll(lower, face) {
            const label row = mesh.neighbour()[face], column = mesh.owner()[face];
            equation.source()[row] += drift * lower[face] * (exact[column] - exact[row]);
            equation.diag()[row] -= drift * lower[face];
            lower[face] *= 1 + drift;
        }
    }
    if (options.lookupOrDefault<scalar>("sign", 1) < 0) equation.negate();

    solverPerformance result;
    if (options.lookupOrDefault("reuse", false)) {
        auto solver = equation.solver(entry);
        solver->solve(entry);
        addShift(50);
        equation.source() *= 2;
        exact *= 2;
        result = solver->solve(entry);
    } else {
        result = equation.solve(entry);
    }
    scalarField error(x.primitiveField() - exact.primitiveField());
    if (shift == 0) error -= gAverage(error);
    Info << "probe " << name << ' ' << result.nIterations() << ' ' << result.initialResidual()
         << ' ' << result.finalResidual() << ' ' << gMax(mag(error)()) << endl;
}

}  // namespace

int main(int argc, char* argv[]) {
    const argList arguments(argc, argv);
    Time time(Time::controlDictName, arguments);
    fvMesh mesh(IOobject(polyMesh::defaultRegion, "0", time, IOobject::MUST_READ));
    const IOdictionary solution(IOobject("fvSolution", time.system(), time, IOobject::MUST_READ));
    while (time.loop()) {
        if (time.controlDict().lookupOrDefault("redistribute", false) && time.timeIndex() > 1)
            redistribute(mesh, time.timeIndex());
        for (const entry& e : solution.subDict("solvers")) probe(mesh, e.keyword(), e.dict());
    }
}

// How near the kernels come to the memory's bandwidth, and how time and memory grow with the mesh.
#include <malloc.h>

#include <cstdio>
#include <cstring>
#include <fstream>

#include "linalg/registry.hpp"
#include "linalg/workspace.hpp"
#include "tests/kernels/problem.hpp"

using namespace testing;

namespace {

template <class Work>
double fastest(Work work) {
    double best = 1e9;
    for (const double end = wallSeconds() + 0.3; wallSeconds() < end;) {
        const double start = wallSeconds();
        work();
        best = std::min(best, wallSeconds() - start);
    }
    return best;
}

// GB/s of y = a x + b y, and of a pure read, over as many bytes
void printBandwidth(double bytes) {
    const Index n = padded(Index(bytes / 8));
    Buffer<float> x(n), y(n);
    const double update = fastest([&] { kernels().float32.combine(n, 1, x.data(), 1, y.data()); });
    const double read = fastest([&] { kernels().float32.dot(n, x.data(), y.data()); });
    std::printf("  streaming %.0f MB: %.0f GB/s reading, %.0f GB/s updating\n", bytes / 1e6,
                8e-9 * n / read, 12e-9 * n / update);
}

double resident(const char* key) {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != key) {
    }
    double kilobytes = 0;
    status >> kilobytes;
    return 1024 * kilobytes;
}

// As in a run: two correctors under the built-in arm, a trial of another set-up, and a rebuild.
void measureSolves(Communicator& comm, Problem& p, Part& part) {
    malloc_trim(0);
    std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
    const double before = resident("VmRSS:");
    const auto workspace = Workspace::create(MeshContext::create(comm, part.system));
    double perIteration = 1e9, setUp = 1e9;
    for (int solve = 0; solve < 8; ++solve) {
        Method m = methodNamed("amg").set("history", 2);
        if (solve == 5) m.set("prolongator", "plain");
        if (solve == 6) m.set("reuse", 0);
        p.diagonal[0] *= 1.01;
        for (Index i = 0; i < p.rows(); ++i) part.system.solution[i] = std::sin(1e-4 * i * solve);
        Meter meter(false);
        workspace->begin(part.system, true, m);
        Request request;
        request.target = 1e-6 * workspace->residual().norm();
        request.slot = solve % 2;
        const ArmResult outcome = workspace->solve(m, request, meter);
        if (solve == 5) continue;
        perIteration =
            std::min(perIteration, (meter.seconds() - outcome.setUpSeconds) / outcome.iterations);
        if (outcome.setUpSeconds > 0) setUp = std::min(setUp, outcome.setUpSeconds);
    }
    malloc_trim(0);
    std::printf(
        "  for a cell: %.1f ns an iteration, %.0f ns a set-up, %.0f bytes held, %.0f at the peak\n",
        1e9 * perIteration / p.rows(), 1e9 * setUp / p.rows(),
        (resident("VmRSS:") - before) / p.rows(), (resident("VmHWM:") - before) / p.rows());
}

void measureKernels(Communicator& comm, Part& part) {
    const System& s = part.system;
    Topology topology(comm, s);
    Residual residual(comm, topology.partition);
    MatrixValues values;
    residual.hold(true);
    residual.begin(s, values);
    FinePattern pattern(topology, s, false);
    FineMatrix a(pattern, s.rows);
    pattern.narrowed.hold(true);
    a.refill(s, residual.rowSums(), 1);
    Buffer<float> b(s.rows), x(s.rows), y(s.rows);
    // The product also reads the other halves of the values, but no weights.
    const double matrix = double(a.LevelMatrix::bytes()), wider = 2.0 * 2 * s.faces - 4.0 * s.rows;
    const auto rate = [](double bytes, auto work) { return 1e-9 * bytes / fastest(work); };
    std::printf("  smoother %.0f GB/s, product %.0f GB/s, true residual %.0f GB/s\n",
                rate(matrix + 12.0 * s.rows, [&] { a.relax(1, b.data(), x.data(), y.data()); }),
                rate(matrix + wider + 8.0 * s.rows, [&] { a.apply(x.data(), y.data()); }),
                rate(16.0 * s.faces + 88.0 * s.rows, [&] { residual.update(); }));
    printBandwidth(matrix + 12.0 * s.rows);
}

}  // namespace

int main() {
    Communicator comm;
    for (const Index side : {46, 100}) {
        Problem p = diffusion({side, side, side, 1, 1, Grid::pinned}, 1);
        Part part(comm, p, 0, p.rows());
        std::printf("%d cells, %s\n", p.rows(), kernels().name);
        measureSolves(comm, p, part);
        measureKernels(comm, part);
    }
    std::puts("Beyond the caches");
    printBandwidth(1e9);
}

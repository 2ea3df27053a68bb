// hypre's BoomerAMG as a preconditioner, in builds that found hypre.
#include "linalg/method.hpp"

#ifdef PCGBANDIT_HYPRE
#include <HYPRE.h>
#include <HYPRE_parcsr_ls.h>
#include <dlfcn.h>
#include <mpi.h>

#include <cstdlib>
#include <limits>
#include <numeric>

namespace pcgbandit {
namespace {

// hypre and its BLAS take 24 MB of address space, so only a run that uses them loads them.
void* hypre() {
    static void* const library = dlopen("libHYPRE.so", RTLD_NOW);
    if (!library) throw Failure{Status::refused};
    return library;
}

#define HYPRE(name)                                                \
    [] {                                                           \
        static void* const found = dlsym(hypre(), "HYPRE_" #name); \
        return reinterpret_cast<decltype(&HYPRE_##name)>(found);   \
    }()

bool mpiEnded() {
    int ended = 0;
    MPI_Finalized(&ended);
    return ended;
}

MPI_Comm mpiCommunicator(const Communicator& comm) {
    int started = 0, ranks = 0;
    MPI_Initialized(&started);
    if (!started) {
        MPI_Init(nullptr, nullptr);
        std::atexit([] {
            if (!mpiEnded()) MPI_Finalize();  // OpenFOAM may have
        });
    }
    if (!HYPRE(Initialized)()) HYPRE(Initialize)();
    if (!comm.parallel()) return MPI_COMM_SELF;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != comm.size()) throw Failure{Status::refused};
    return MPI_COMM_WORLD;
}

class BoomerAmg : public DoublePreconditioner {
public:
    BoomerAmg(Communicator& comm, double strength)
        : comm_(comm), mpi_(mpiCommunicator(comm)), strength_(strength) {}
    ~BoomerAmg() override { destroy(); }

    void build(const Snapshot& matrix, const Allowance& allowance) override {
        destroy();
        const Csr a = matrix.assemble();
        entries_ = a.entries();
        buildWork_ = 150.0 * entries_;
        // hypre aborts when it runs out of memory, so refuse beforehand.
        allowance.check(double(bytes()), buildWork_);
        ::operator delete(::operator new(2 * bytes()));
        if (a.columns.total() > std::numeric_limits<HYPRE_BigInt>::max())
            throw Failure{Status::refused};
        const auto first = HYPRE_BigInt(a.columns.first()), last = first + a.rows() - 1;
        rows_.resize(a.rows());
        std::iota(rows_.begin(), rows_.end(), first);
        std::vector<HYPRE_Int> lengths(a.rows());
        std::vector<HYPRE_BigInt> columns(a.entries());
        for (Index i = 0; i < a.rows(); ++i) lengths[i] = a.start[i + 1] - a.start[i];
        for (Index k = 0; k < a.entries(); ++k)
            columns[k] = HYPRE_BigInt(a.globalColumn(a.column[k]));
        comm_.checkpoint();

        HYPRE(IJMatrixCreate)(mpi_, first, last, first, last, &matrix_);
        HYPRE(IJMatrixSetObjectType)(matrix_, HYPRE_PARCSR);
        HYPRE(IJMatrixSetRowSizes)(matrix_, lengths.data());
        HYPRE(IJMatrixInitialize)(matrix_);
        for (Index i = 0; i < a.rows(); ++i) {  // one at a time, so that repeated columns add up
            for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
                HYPRE_Int one = 1;
                HYPRE(IJMatrixAddToValues)(matrix_, 1, &one, &rows_[i], &columns[k], &a.value[k]);
            }
        }
        HYPRE(IJMatrixAssemble)(matrix_);
        HYPRE(IJMatrixGetObject)(matrix_, reinterpret_cast<void**>(&a_));
        for (Vector* v : {&b_, &x_}) {
            HYPRE(IJVectorCreate)(mpi_, first, last, &v->handle);
            HYPRE(IJVectorSetObjectType)(v->handle, HYPRE_PARCSR);
            HYPRE(IJVectorInitialize)(v->handle);
            HYPRE(IJVectorAssemble)(v->handle);
            HYPRE(IJVectorGetObject)(v->handle, reinterpret_cast<void**>(&v->data));
        }
        HYPRE(BoomerAMGCreate)(&solver_);
        HYPRE(BoomerAMGSetStrongThreshold)(solver_, strength_);
        HYPRE(BoomerAMGSetMaxIter)(solver_, 1);
        HYPRE(BoomerAMGSetTol)(solver_, 0);
        const bool failed = HYPRE(BoomerAMGSetup)(solver_, a_, b_.data, x_.data);
        HYPRE(ClearAllErrors)();
        if (failed) throw Failure{Status::breakdown};
    }

    void apply(double* r, double* z) override {
        const auto n = HYPRE_Int(rows_.size());
        HYPRE(IJVectorSetValues)(b_.handle, n, nullptr, r);
        HYPRE(ParVectorSetConstantValues)(x_.data, 0);
        HYPRE(BoomerAMGSolve)(solver_, a_, b_.data, x_.data);
        HYPRE(IJVectorGetValues)(x_.handle, n, nullptr, z);
        HYPRE(ClearAllErrors)();
    }

    // Estimates, for an operator complexity near 3
    double work() const override { return 9.0 * entries_; }
    std::size_t bytes() const override { return 60 * std::size_t(entries_); }

private:
    struct Vector {
        HYPRE_IJVector handle = nullptr;
        HYPRE_ParVector data = nullptr;
    };

    void destroy() {
        if (!solver_ || mpiEnded()) return;
        HYPRE(BoomerAMGDestroy)(solver_);
        HYPRE(IJVectorDestroy)(b_.handle);
        HYPRE(IJVectorDestroy)(x_.handle);
        HYPRE(IJMatrixDestroy)(matrix_);
        solver_ = nullptr;
    }

    Communicator& comm_;
    MPI_Comm mpi_;
    double strength_;
    Index entries_ = 0;
    std::vector<HYPRE_BigInt> rows_;
    HYPRE_IJMatrix matrix_ = nullptr;
    HYPRE_ParCSRMatrix a_ = nullptr;
    Vector b_, x_;
    HYPRE_Solver solver_ = nullptr;
};

}  // namespace
}  // namespace pcgbandit
#endif

namespace pcgbandit {

MethodType boomerAmgMethod() {
    MethodType type{"boomeramg",
                    MethodType::global | MethodType::scalable | MethodType::startsMpi,
                    {{"strength", Option::real, 0.25, 0, 0.99}, historyOption(), reuseOption()},
                    nullptr};
#ifdef PCGBANDIT_HYPRE
    type.make = [](const Method& m, Communicator& comm,
                   LevelMatrix*) -> std::unique_ptr<Preconditioner> {
        return std::make_unique<BoomerAmg>(comm, m["strength"]);
    };
#endif
    return type;
}

}  // namespace pcgbandit

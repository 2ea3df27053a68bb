// hypre's BoomerAMG as a preconditioner, in builds that found hypre.
#include "linalg/method.hpp"

#ifdef PCGBANDIT_HYPRE
#include <HYPRE.h>
#include <HYPRE_parcsr_ls.h>
#include <mpi.h>

#include <cstdlib>
#include <limits>
#include <numeric>

namespace pcgbandit {
namespace {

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
    if (!HYPRE_Initialized()) HYPRE_Initialize();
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

        HYPRE_IJMatrixCreate(mpi_, first, last, first, last, &matrix_);
        HYPRE_IJMatrixSetObjectType(matrix_, HYPRE_PARCSR);
        HYPRE_IJMatrixSetRowSizes(matrix_, lengths.data());
        HYPRE_IJMatrixInitialize(matrix_);
        for (Index i = 0; i < a.rows(); ++i) {  // one at a time, so that repeated columns add up
            for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
                HYPRE_Int one = 1;
                HYPRE_IJMatrixAddToValues(matrix_, 1, &one, &rows_[i], &columns[k], &a.value[k]);
            }
        }
        HYPRE_IJMatrixAssemble(matrix_);
        HYPRE_IJMatrixGetObject(matrix_, reinterpret_cast<void**>(&a_));
        for (Vector* v : {&b_, &x_}) {
            HYPRE_IJVectorCreate(mpi_, first, last, &v->handle);
            HYPRE_IJVectorSetObjectType(v->handle, HYPRE_PARCSR);
            HYPRE_IJVectorInitialize(v->handle);
            HYPRE_IJVectorAssemble(v->handle);
            HYPRE_IJVectorGetObject(v->handle, reinterpret_cast<void**>(&v->data));
        }
        HYPRE_BoomerAMGCreate(&solver_);
        HYPRE_BoomerAMGSetStrongThreshold(solver_, strength_);
        HYPRE_BoomerAMGSetMaxIter(solver_, 1);
        HYPRE_BoomerAMGSetTol(solver_, 0);
        const bool failed = HYPRE_BoomerAMGSetup(solver_, a_, b_.data, x_.data);
        HYPRE_ClearAllErrors();
        if (failed) throw Failure{Status::breakdown};
    }

    void apply(double* r, double* z) override {
        const auto n = HYPRE_Int(rows_.size());
        HYPRE_IJVectorSetValues(b_.handle, n, nullptr, r);
        HYPRE_ParVectorSetConstantValues(x_.data, 0);
        HYPRE_BoomerAMGSolve(solver_, a_, b_.data, x_.data);
        HYPRE_IJVectorGetValues(x_.handle, n, nullptr, z);
        HYPRE_ClearAllErrors();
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
        HYPRE_BoomerAMGDestroy(solver_);
        HYPRE_IJVectorDestroy(b_.handle);
        HYPRE_IJVectorDestroy(x_.handle);
        HYPRE_IJMatrixDestroy(matrix_);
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

// Preloaded into an OpenFOAM solver, it counts the MPI calls of each solve of a scalar field. Every
// rank writes a line for each to `messages.RANK`: collectives, messages sent, and their bytes.
#include <dlfcn.h>
#include <mpi.h>

#include <cstdio>

namespace {

long collectives, messages, bytes;

void sent(int count, MPI_Datatype type) {
    int size = 0;
    PMPI_Type_size(type, &size);
    ++messages, bytes += long(count) * size;
}

}  // namespace

// Foam::fvMatrix<double>::solveSegregated(const Foam::dictionary&), which returns a structure
#define SOLVE "_ZN4Foam8fvMatrixIdE15solveSegregatedERKNS_10dictionaryE"
void* solve(void* result, void* matrix, const void* entry) __asm__(SOLVE);
void* solve(void* result, void* matrix, const void* entry) {
    static const auto real = reinterpret_cast<decltype(&solve)>(dlsym(RTLD_NEXT, SOLVE));
    collectives = messages = bytes = 0;
    real(result, matrix, entry);
    int rank = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char name[32];
    std::snprintf(name, sizeof name, "messages.%d", rank);
    std::FILE* file = std::fopen(name, "a");
    std::fprintf(file, "%ld %ld %ld\n", collectives, messages, bytes);
    std::fclose(file);
    return result;
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request* request) {
    return sent(count, type), PMPI_Isend(data, count, type, to, tag, comm, request);
}

int MPI_Send(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    return sent(count, type), PMPI_Send(data, count, type, to, tag, comm);
}

int MPI_Bsend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    return sent(count, type), PMPI_Bsend(data, count, type, to, tag, comm);
}

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation,
                  MPI_Comm comm) {
    return ++collectives, PMPI_Allreduce(in, out, count, type, operation, comm);
}

int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
    return ++collectives, PMPI_Bcast(data, count, type, root, comm);
}

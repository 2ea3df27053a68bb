// The linear algebra's communicator, on OpenFOAM's Pstream.
#pragma once

#include "UIPstream.H"
#include "UOPstream.H"

#include "compat/fork.H"

namespace pcgbandit {

class PstreamCommunicator : public Communicator {
public:
    explicit PstreamCommunicator(Foam::label comm)
        : comm_(comm),
          rank_(Foam::UPstream::parRun() ? Foam::UPstream::myProcNo(comm) : 0),
          size_(Foam::UPstream::parRun() ? Foam::UPstream::nProcs(comm) : 1) {}

    int rank() const override { return rank_; }
    int size() const override { return size_; }
    void sum(double* x, int n) override { reduce(x, n, Foam::sumOp<double>()); }
    void max(double* x, int n) override { reduce(x, n, Foam::maxOp<double>()); }

    void send(const Message& m) override { open(), startSend(m, Foam::UPstream::msgType()); }
    void receive(const Message& m) override { open(), startReceive(m, Foam::UPstream::msgType()); }
    void wait() override {
        if (firstRequest_ >= 0) Foam::UPstream::waitRequests(std::exchange(firstRequest_, -1));
    }

    void startReceive(const Message& m, int tag) const {
        Foam::UIPstream::read(nonBlocking, m.peer, static_cast<char*>(m.data), m.bytes, tag, comm_);
    }

    void startSend(const Message& m, int tag) const {
        Foam::UOPstream::write(nonBlocking, m.peer, static_cast<char*>(m.data), m.bytes, tag,
                               comm_);
    }

    void broadcast(void* data, std::size_t bytes) override {
        broadcastBytes(*this, comm_, data, bytes);
    }

private:
    static constexpr auto nonBlocking = Foam::UPstream::commsTypes::nonBlocking;

    void open() {
        if (firstRequest_ < 0) firstRequest_ = Foam::UPstream::nRequests();
    }

    template <class Operation>
    void reduce(double* x, int n, const Operation& operation) {
        if (size_ > 1 && n > 0) allReduce(*this, comm_, x, n, operation);
    }

    Foam::label comm_;
    int rank_, size_;
    Foam::label firstRequest_ = -1;  // of the messages under way
};

}  // namespace pcgbandit

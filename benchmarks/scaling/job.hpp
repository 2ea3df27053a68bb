// What each rank of the scaling benchmark does: a solve that sets up, and one that is measured.
#pragma once

#include <fstream>
#include <random>

#include "linalg/matrix/patched_system.hpp"
#include "linalg/registry.hpp"
#include "linalg/workspace.hpp"

namespace scaling {
using namespace pcgbandit;
using Numbers = std::vector<double>;

// A file is a row of arrays of doubles, each after its length.
inline Numbers readNumbers(std::istream& file) {
    double length = 0;
    file.read(reinterpret_cast<char*>(&length), sizeof length);
    Numbers numbers(std::size_t(length), 0);
    file.read(reinterpret_cast<char*>(numbers.data()), numbers.size() * sizeof(double));
    return numbers;
}

inline void writeNumbers(std::ostream& file, const Numbers& numbers) {
    const double length = double(numbers.size());
    file.write(reinterpret_cast<const char*>(&length), sizeof length);
    file.write(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double));
}

// A decomposed system, as tiles.py writes it. More ranks than parts hold mirror images of it.
struct Tile {
    struct Patch {
        int across;  // a part, or -1 - side, for the sides -x, +x, -y, +y, -z, +z of its box
        std::vector<Index> rows;
        Numbers coefficients;
    };
    struct Part {
        std::vector<Index> owner, neighbour;
        Numbers upper, diagonal, source, guess;
        std::vector<Patch> patches;
    };

    explicit Tile(const std::string& path) {
        std::ifstream file(path, std::ios::binary);
        const auto next = [&] { return readNumbers(file); };
        const auto indices = [](const Numbers& n) {
            return std::vector<Index>(n.begin(), n.end());
        };
        const Numbers head = next();
        parts.resize(std::size_t(head.at(0)));
        reduction = head.at(1);
        for (Part& part : parts) {
            part = {indices(next()), indices(next()), next(), next(), next(), next(), {}};
            for (const double across : next())
                part.patches.push_back({int(across), indices(next()), next()});
        }
    }

    std::vector<Part> parts;
    double reduction;  // of the residual, which a solve must reach
};

// One rank's part, with patches that send what OpenFOAM's processor patches do
class RankSystem : public PatchedSystem {
public:
    RankSystem(Communicator& comm, const Tile& tile) : comm_(comm) {
        const int parts = int(tile.parts.size()), mine = comm.rank() % parts;
        const int image = comm.rank() / parts, images = comm.size() / parts;
        part_ = tile.parts[mine];
        for (const Tile::Patch& p : part_.patches) {
            const int other = p.across < 0 ? imageBeside(image, images, -1 - p.across) : image;
            if (other == closed) continue;
            for (std::size_t f = 0; p.across < 0 && f < p.rows.size(); ++f)
                part_.diagonal[p.rows[f]] += (other == outlet ? 2 : 1) * p.coefficients[f];
            if (other == outlet) continue;
            const int peer = other * parts + (p.across < 0 ? mine : p.across);
            patches_.push_back(
                {peer, Index(p.rows.size()), p.rows.data(), p.coefficients.data(), false});
        }
        if (part_.source.empty()) inventSource();
        out_.resize(fixedCount()), in_.resize(fixedCount());
        system_ = {Index(part_.diagonal.size()), Index(part_.upper.size()),
                   part_.owner.data(),           part_.neighbour.data(),
                   part_.diagonal.data(),        part_.upper.data(),
                   part_.upper.data(),           this,
                   part_.source.data(),          part_.guess.data()};
    }

    void add(const double* x, double* y, bool foreignOnly) override {
        if (foreignOnly) return;
        const double* across = swap([x](Index row) { return x[row]; });
        for (const Patch& p : patches_) {
            for (Index f = 0; f < p.faces; ++f) y[p.rows[f]] -= p.coefficients[f] * *across++;
        }
    }

    Couplings fixed(const Partition& partition) override {
        const double* across = swap([&](Index row) { return double(partition.first() + row); });
        Couplings couplings;
        for (const Patch& p : patches_) {
            for (Index f = 0; f < p.faces; ++f)
                couplings.add(p.rows[f], Global(*across++), -p.coefficients[f]);
        }
        return couplings;
    }
    Couplings foreign(const Partition&) override { return {}; }

private:
    static constexpr int closed = -1, outlet = -2;

    // The bits of an image's number go to x, y and z in turn, as after recursive bisection. The far
    // end in x has a fixed value.
    static int imageBeside(int image, int images, int side) {
        int at = 0, count = 1;
        for (int bit = 1 << side / 2; bit < images; bit <<= 3, count *= 2)
            at += image & bit ? count : 0;
        at += (side + at) % 2 ? 1 : -1;
        if (at < 0 || at == count) return side < 2 && at == count ? outlet : closed;
        for (int bit = 1 << side / 2; bit < images; bit <<= 3, at /= 2)
            image = at % 2 ? image | bit : image & ~bit;
        return image;
    }

    // Noise from cell to cell, and a tenth as much from rank to rank for the coarsest levels
    void inventSource() {
        std::mt19937 random(comm_.rank());
        std::uniform_real_distribution<double> noise(-1, 1);
        const double level = 0.1 * noise(random);
        for (const double d : part_.diagonal) part_.source.push_back(d * (level + noise(random)));
        part_.guess.assign(part_.source.size(), 0);
    }

    template <class Value>
    const double* swap(Value valueOf) {
        Index k = 0;
        for (const Patch& p : patches_) {
            for (Index f = 0; f < p.faces; ++f) out_[k++] = valueOf(p.rows[f]);
        }
        k = 0;
        for (const Patch& p : patches_) {
            comm_.receive({p.id, &in_[k], p.faces * sizeof(double)});
            comm_.send({p.id, &out_[k], p.faces * sizeof(double)});
            k += p.faces;
        }
        comm_.wait();
        return in_.data();
    }

    Communicator& comm_;
    Tile::Part part_;
    Numbers out_, in_;
};

// Splits a rank's work into stretches of computation, which end wherever it communicates.
class PacedCommunicator : public Communicator {
public:
    void sum(double* x, int n) override { pause(), reduce(x, n, false), resume(); }
    void max(double* x, int n) override { pause(), reduce(x, n, true), resume(); }
    void send(const Message& m) override { beforeMessage(), post(m, true); }
    void receive(const Message& m) override { beforeMessage(), post(m, false); }
    void wait() override { pause(), posting_ = false, complete(), resume(); }

    // Around a solve
    virtual void beginSolve() { pause(), resume(); }
    virtual void endSolve(const ArmResult&) { pause(), resume(); }

protected:
    virtual void pause() {}
    virtual void resume() {}
    virtual void reduce(double* x, int n, bool largest) = 0;
    virtual void post(const Message& m, bool outgoing) = 0;
    virtual void complete() = 0;

private:
    void beforeMessage() {
        if (!std::exchange(posting_, true)) pause(), resume();
    }
    bool posting_ = false;
};

// Both programs take the folder with the tiles, and then any options of `amg` as KEY VALUE.
struct Job {
    Job(int count, char** words)
        : folder(words[1]), tiles{Tile(folder + "/first.tile"), Tile(folder + "/second.tile")} {
        for (int i = 2; i + 1 < count; i += 2) method.set(words[i], std::stod(words[i + 1]));
    }

    void run(PacedCommunicator& comm) const {
        std::unique_ptr<Workspace> workspace;
        for (const Tile& tile : tiles) {
            RankSystem part(comm, tile);
            comm.beginSolve();
            // Around the linear algebra the plugin makes three reductions.
            comm.largest(0), comm.largest(0);
            if (!workspace) workspace = Workspace::create(MeshContext::create(comm, part.system()));
            workspace->begin(part.system(), true, method);
            Request request;
            request.target = tile.reduction * workspace->residual().norm();
            Meter meter(true);
            const ArmResult result = workspace->solve(method, request, meter);
            if (result.status != Status::converged) throw std::runtime_error("a solve failed");
            comm.largest(0);
            comm.endSolve(result);
        }
    }

    std::string folder;
    Tile tiles[2];
    Method method = methodNamed("amg");
};

}  // namespace scaling

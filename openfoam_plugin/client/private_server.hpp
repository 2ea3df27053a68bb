// The Python process that serves one job. See docs/protocol.md.
#pragma once

#include <string>

namespace pcgbandit {

class PrivateServer {
public:
    // `job` is the job's environment without its preloads and MPI variables, which a cluster
    // module's Python needs. `bare` suits a Python that the job's libraries would break.
    enum class Environment { job, bare };

    // Throws Invalid. That Python is missing or fails shows only later, in `ended`.
    explicit PrivateServer(Environment environment);
    ~PrivateServer();
    PrivateServer(const PrivateServer&) = delete;

    static std::string python();
    std::string address() const { return "ipc://" + folder_ + "/socket"; }
    // Never waits.
    bool ended();
    // The last line that it had printed when `ended` was last called
    std::string lastWords() const;

private:
    int launch(Environment environment);  // 0, or an errno

    std::string folder_, output_;
    // The server's standard input and output. Each side sees it close however the other ends.
    int lifeline_ = -1;
    int processGroup_ = 0;
};

}  // namespace pcgbandit

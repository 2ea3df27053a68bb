// delay MICROSECONDS PID PID: a wire between two containers, for kernels that lack netem. It gives
// the network namespace of each process a device `delay`, and holds every packet between the two
// for that long. When its input closes, it prints how many packets it has carried.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <deque>
#include <string>

namespace {

using Clock = std::chrono::steady_clock;

int must(long result, const char* what) {
    if (result < 0) std::perror(what), std::exit(1);
    return int(result);
}

int deviceIn(const std::string& pid) {
    must(setns(must(open(("/proc/" + pid + "/ns/net").c_str(), O_RDONLY), "open"), CLONE_NEWNET),
         "setns");
    const int device = must(open("/dev/net/tun", O_RDWR), "/dev/net/tun");
    ifreq request{{"delay"}, {}};
    request.ifr_flags = IFF_TUN | IFF_NO_PI;
    must(ioctl(device, TUNSETIFF, &request), "TUNSETIFF");
    return device;
}

}  // namespace

int main(int, char** words) {
    const std::chrono::microseconds latency(std::stoi(words[1]));
    pollfd ends[] = {
        {deviceIn(words[2]), POLLIN, 0}, {deviceIn(words[3]), POLLIN, 0}, {0, POLLIN, 0}};
    const sched_param priority{1};  // The ranks spin on every core, and must give way at once.
    must(sched_setscheduler(0, SCHED_FIFO, &priority), "sched_setscheduler");
    std::puts("ready"), std::fflush(stdout);

    struct Packet {
        Clock::time_point due;
        int to;
        std::string bytes;
    };
    std::deque<Packet> wire;
    long carried = 0;
    static char bytes[1 << 16];
    while (!ends[2].revents) {
        const std::chrono::nanoseconds left =
            wire.empty() ? Clock::duration() : wire.front().due - Clock::now();
        const timespec timeout{0, std::max<long>(left.count(), 0)};
        must(ppoll(ends, 3, wire.empty() ? nullptr : &timeout, nullptr), "ppoll");
        for (const int end : {0, 1}) {
            if (!ends[end].revents) continue;
            const int size = must(read(ends[end].fd, bytes, sizeof bytes), "read");
            wire.push_back({Clock::now() + latency, ends[1 - end].fd, std::string(bytes, size)});
        }
        for (; !wire.empty() && wire.front().due <= Clock::now(); wire.pop_front())
            carried += write(wire[0].to, wire[0].bytes.data(), wire[0].bytes.size()) > 0;
    }
    std::printf("%ld\n", carried);
}

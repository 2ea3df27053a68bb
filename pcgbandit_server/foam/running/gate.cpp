// Preloaded into the processes of a case's script by `pcgbandit run` and `compare`. Before an
// OpenFOAM program begins, and after it has ended, it tells the socket in PCGBANDIT_GATE and waits
// for the answer. That works however the script finds the program. gate.py is the other end.
// It needs only libc.
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// Foam::FatalError, which every program that is linked with OpenFOAM has
extern char openFoam asm("_ZN4Foam10FatalErrorE") __attribute__((weak));

namespace {

char** arguments;
int argumentCount;
pid_t asker;

void say(int peer, const char* word) {
    for (size_t left = strlen(word) + 1; left;) {
        const ssize_t sent = send(peer, word, left, MSG_NOSIGNAL);
        if (sent < 0) _exit(1);
        word += sent;
        left -= sent;
    }
}

// The answer is the word "go", then any command to run in this program's place.
void obey(FILE* answer) {
    char** words = nullptr;
    size_t count = 0;
    for (;; ++count) {
        words = static_cast<char**>(realloc(words, (count + 1) * sizeof *words));
        size_t size = 0;
        words[count] = nullptr;
        if (getdelim(&words[count], &size, '\0', answer) < 0) break;
    }
    fclose(answer);
    words[count] = nullptr;
    if (count == 1) return;
    if (count > 1) execvp(words[1], words + 1);
    _exit(1);
}

void ask(const char* event) {
    const char* path = getenv("PCGBANDIT_GATE");
    if (!path) return;
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    const int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    // A rank on another machine finds no socket. MPI makes it wait for those that do.
    if (connect(peer, reinterpret_cast<sockaddr*>(&address), sizeof address)) {
        close(peer);
        return;
    }
    char program[PATH_MAX] = "", folder[PATH_MAX] = "", count[16];
    if (readlink("/proc/self/exe", program, PATH_MAX - 1) < 0 || !getcwd(folder, PATH_MAX))
        _exit(1);
    snprintf(count, sizeof count, "%d", argumentCount);
    const char* header[] = {event, program, folder, count};
    for (const char* word : header) say(peer, word);
    for (int i = 0; i < argumentCount; ++i) say(peer, arguments[i]);
    for (char** variable = environ; *variable; ++variable) say(peer, *variable);
    shutdown(peer, SHUT_WR);
    obey(fdopen(peer, "r"));
}

// glibc gives a library's constructors the arguments of main.
__attribute__((constructor)) void begin(int argc, char** argv) {
    arguments = argv;
    argumentCount = argc;
    if (!&openFoam) return;
    asker = getpid();
    ask("begin");
}

__attribute__((destructor)) void end() {
    if (asker == getpid()) ask("end");
}

}  // namespace

// A script that goes to the user's own case, by whatever path, is stopped before it writes there.
extern "C" int chdir(const char* path) noexcept {
    if (syscall(SYS_chdir, path)) return -1;
    const char* original = getenv("PCGBANDIT_ORIGINAL");
    char folder[PATH_MAX];
    if (!original || !argumentCount || !getcwd(folder, PATH_MAX)) return 0;
    const size_t length = strlen(original);
    if (!strncmp(folder, original, length) && (!folder[length] || folder[length] == '/'))
        ask("leave");
    return 0;
}

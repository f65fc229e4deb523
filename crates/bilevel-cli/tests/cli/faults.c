// Preloaded into the command, to give it a file system that fails. Each variable switches one fault on:
//
//   NO_SYNC=files|folders   fsync is not offered for anything, or for folders
//   NO_LOCKS                there are neither locks nor hard links
//   ROOM=N                  the disk is full after N bytes
//   KILL_AT=N               the process is killed before its N-th change to names on the disk
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/types.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_long changes, written;

static int fail(int code) {
    errno = code;
    return -1;
}

static void count_change(void) {
    const char *fatal = getenv("KILL_AT");
    if (fatal && ++changes == atol(fatal)) raise(SIGKILL);
}

static mode_t mode_of(int file) {
    struct stat found;
    return fstat(file, &found) == 0 ? found.st_mode : 0;
}

int fsync(int file) {
    const char *lacking = getenv("NO_SYNC");
    // A kill loses nothing that was written, so the tests need not wait for the disk.
    return lacking && (lacking[1] == 'i' || S_ISDIR(mode_of(file))) ? fail(EINVAL) : 0;
}

int flock(int file, int how) { return getenv("NO_LOCKS") ? fail(ENOLCK) : REAL(flock)(file, how); }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return getenv("NO_LOCKS") ? fail(EPERM) : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

ssize_t write(int file, const void *bytes, size_t count) {
    const char *room = getenv("ROOM");
    if (room && file > 2 && S_ISREG(mode_of(file)) && (written += count) > atol(room)) {
        written -= count;
        return fail(ENOSPC);
    }
    return REAL(write)(file, bytes, count);
}

int rename(const char *from, const char *to) { return count_change(), REAL(rename)(from, to); }
int unlink(const char *path) { return count_change(), REAL(unlink)(path); }
int rmdir(const char *path) { return count_change(), REAL(rmdir)(path); }

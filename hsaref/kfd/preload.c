/* Preloaded by `hsaref exec`. When the program first opens /dev/kfd, this starts Python in it, and the virtual driver
   takes over. A process that never looks for a GPU is left alone. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PYTHON(result, name) ((result (*)())dlsym(RTLD_DEFAULT, name))

/* hsaref/inside_exec.py reads the first and sets the others. */
int hsaref_embedded, hsaref_descriptor, hsaref_faulted;
void (*hsaref_at_exit)(void);
static pid_t owner;
/* In the program's first process: the log of findings that hsaref/kfd/messages.py describes. */
static pid_t first;
static int log_descriptor;
static unsigned long log_inode;

static void start_python(void) {
    static wchar_t *program;
    if (!dlopen(getenv("HSAREF_EXEC_LIBPYTHON"), RTLD_NOW | RTLD_GLOBAL)) {
        fprintf(stderr, "hsaref: a native program needs Python's shared library, and %s. Install the package libpython3, "
                        "python3-libs or conda's libpython, or use a Python built with --enable-shared\n", dlerror());
        _exit(125);
    }
    hsaref_embedded = 1;
    char *locale = strdup(setlocale(LC_CTYPE, NULL));
    setlocale(LC_CTYPE, "");
    program = PYTHON(wchar_t *, "Py_DecodeLocale")(getenv("HSAREF_EXEC_PYTHON"), NULL);
    PYTHON(void, "Py_SetProgramName")(program);
    PYTHON(void, "Py_InitializeEx")(0);
    PYTHON(void *, "PyEval_SaveThread")();
    setlocale(LC_CTYPE, locale);
}

/* Prints what the log holds, and counts its findings. This may run in a signal handler, so it takes no lock. */
static int recall_findings(void) {
    struct stat log;
    if (getpid() != first || fstat(log_descriptor, &log) || log.st_ino != log_inode) return 0;
    first = 0;
    int count = 0;
    char text[512];
    for (ssize_t at = 0, size; (size = pread(log_descriptor, text, sizeof text, at)) > 0;) {
        size_t length = strnlen(text, size);
        write(STDERR_FILENO, text, length);
        count += length < size;
        at += length + (length < size);
    }
    if (count) {
        const char *format = "hsaref: the run fails for the %d finding%s above. --suppress KIND:KERNEL ignores one.\n";
        write(STDERR_FILENO, text, snprintf(text, sizeof text, format, count, count == 1 ? "" : "s"));
    }
    return count;
}

/* The status to exit with, in place of the program's. Only its low byte reaches the parent. */
static int verdict(int status) {
    int failed = recall_findings() || (hsaref_faulted && getpid() == owner);
    return failed && !(status & 0xff) ? 1 : status;
}

static void judge(int status, void *unused) {
    if (verdict(status) != status) exit(1);
}

/* Being the first to be registered, judge() runs after the program's own handlers, which may still use the GPU. */
__attribute__((constructor)) static void prepare_for_exit(void) {
    const char *log = getenv("HSAREF_EXEC_LOG");
    if (!log) return;
    sscanf(log, "%d %d %lu", &first, &log_descriptor, &log_inode);
    on_exit(judge, NULL);
}

/* Shells and the workers of multiprocessing leave in these ways, which run no handler of ours. */
void _exit(int status) {
    for (;;) syscall(SYS_exit_group, verdict(status));
}

void _Exit(int status) __attribute__((alias("_exit")));

void quick_exit(int status) {
    ((void (*)(int))dlsym(RTLD_NEXT, "quick_exit"))(verdict(status));
    __builtin_unreachable();
}

static void finish(void) {
    if (getpid() == owner && hsaref_at_exit) hsaref_at_exit();
}

/* Kernels still run while the program exits, and may need compiling. So the destructors of llvmlite's LLVM, which would
   run before the program's own, are never registered. dladdr is slow, and a library registers many in a row. */
int __cxa_atexit(void (*destructor)(void *), void *object, void *library) {
    static __thread void *last;
    static __thread int is_llvmlite;
    static int (*real)(void (*)(void *), void *, void *);
    if (!real) real = dlsym(RTLD_NEXT, "__cxa_atexit");
    if (library != last) {
        Dl_info found;
        is_llvmlite = library && dladdr(library, &found) && strstr(found.dli_fname, "libllvmlite");
        last = library;
    }
    return is_llvmlite ? 0 : real(destructor, object, library);
}

/* In place of sched_yield, with which HIP and ROCr spin until a queue has room. The GPU needs the processor. */
int hsaref_yield(void) { return usleep(50); }

static int open_driver(void) {
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    sigset_t all, usual; /* threads that start meanwhile must not take the program's signals */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    fenv_t arithmetic;   /* nor Python its rounding, traps and flushing of denormals */
    fegetenv(&arithmetic);
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&starting);
    if (!PYTHON(int, "Py_IsInitialized") || !PYTHON(int, "Py_IsInitialized")()) start_python();
    if (!owner) atexit(finish);
    owner = getpid();
    pthread_mutex_unlock(&starting);

    int state = PYTHON(int, "PyGILState_Ensure")();
    if (PYTHON(int, "PyRun_SimpleStringFlags")(getenv("HSAREF_EXEC_START"), NULL)) _exit(125);
    int descriptor = hsaref_descriptor;
    PYTHON(void, "PyGILState_Release")(state);
    fesetenv(&arithmetic);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return descriptor;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (getenv("HSAREF_EXEC_START") && !strcmp(path, "/dev/kfd")) return open_driver();
    /* rocminfo looks for the kernel module in this way or, in older releases, with popen. */
    return openat(AT_FDCWD, strcmp(path, "/sys/module/amdgpu") ? path : "/", flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

/* rocminfo of ROCm 6 reads the module's state instead. */
FILE *fopen(const char *path, const char *mode) {
    static FILE *(*real)(const char *, const char *);
    if (!real) real = dlsym(RTLD_NEXT, "fopen");
    if (!path || strcmp(path, "/sys/module/amdgpu/initstate")) return real(path, mode);
    int descriptor = memfd_create("initstate", MFD_CLOEXEC); /* std::ifstream needs a file with a descriptor */
    pwrite(descriptor, "live\n", 5, 0);
    return fdopen(descriptor, mode);
}

FILE *fopen64(const char *path, const char *mode) __attribute__((alias("fopen")));

FILE *popen(const char *command, const char *mode) {
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "popen");
    return real(strcmp(command, "lsmod | grep amdgpu") ? command : "echo amdgpu", mode);
}

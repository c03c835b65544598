/* A stand-in libnvidia-ml.so.1, with the calls that the agent makes. nvml.py drives it.
 *
 * The folder $NVML_STANDIN holds three files:
 *   state    read at each nvmlInit. Its lines are
 *              driver VERSION
 *              device UUID PARENT_INDEX INSTANCE BUS TOTAL RESERVED USED UTILIZATION MODEL
 *              process Compute|Graphics|MPSCompute PID BYTES   (on the last device)
 *              fail FUNCTION|* CODE      (on the last device, or everywhere if before the first)
 *   events   lines of DEVICE_INDEX XID, raised while the next event set is open
 *   journal  gets "init PID" and "shutdown PID"
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, UNINITIALIZED, INVALID, NOT_SUPPORTED, NOT_FOUND = 6, TOO_SMALL, TIMEOUT = 10 };
enum { MISMATCH = 18, OTHER_VERSION = 25, HANG = -1, CRASH = -2 };
enum { MAX_DEVICES = 80, MAX_PROCESSES = 128, MAX_FAILURES = 8, MIG_SLOTS = 7, XID_EVENT = 8 };

typedef unsigned long long bytes;
typedef struct { unsigned pid; bytes used; unsigned instance, compute_instance; } process;
typedef struct { bytes total, free, used; } memory_v1;
typedef struct { unsigned version; bytes total, reserved, free, used; } memory_v2;
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char name[32]; } pci;
typedef struct { int count, codes[MAX_FAILURES]; char functions[MAX_FAILURES][64]; } failures;
typedef struct {
    char uuid[96], model[96], kinds[MAX_PROCESSES];
    int parent, is_registered;
    unsigned instance, bus, utilization, process_count;
    bytes total, reserved, used;
    process processes[MAX_PROCESSES];
    failures failing;
} device;
typedef struct { device *on; bytes type, data; unsigned instance, compute_instance; } event;

static device devices[MAX_DEVICES];
static failures everywhere;
static int device_count, is_open;
static char driver[80], library[80];
static FILE *raised;

static const char *path_of(const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("NVML_STANDIN"), name);
    return path;
}

static void note(const char *what) {
    FILE *journal = fopen(path_of("journal"), "a");
    fprintf(journal, "%s %d\n", what, getpid());
    fclose(journal);
}

static void load_line(const char *line) {
    device *next = &devices[device_count], *last = device_count ? next - 1 : NULL;
    failures *failing = last ? &last->failing : &everywhere;
    char word[96];
    process p = {.instance = -1, .compute_instance = -1};
    if (sscanf(line, "device %95s", word) == 1) {
        memset(next, 0, sizeof *next);
        sscanf(line, "device %s %d %u %u %llu %llu %llu %u %95[^\n]", next->uuid, &next->parent,
               &next->instance, &next->bus, &next->total, &next->reserved, &next->used,
               &next->utilization, next->model);
        device_count++;
    } else if (sscanf(line, "process %95s %u %llu", word, &p.pid, &p.used) == 3) {
        last->kinds[last->process_count] = word[0];
        last->processes[last->process_count++] = p;
    } else if (sscanf(line, "fail %63s %d", word, &failing->codes[failing->count]) == 2) {
        strcpy(failing->functions[failing->count++], word);
    } else {
        sscanf(line, "driver %79s", driver);
    }
}

static int failure(const failures *failing, const char *function) {
    for (int i = 0; i < failing->count; i++) {
        if (strcmp(failing->functions[i], function) && strcmp(failing->functions[i], "*")) continue;
        if (failing->codes[i] == CRASH) raise(SIGKILL);
        while (failing->codes[i] == HANG) pause();
        return failing->codes[i];
    }
    return OK;
}

static int check(const device *d, const char *function) {
    int code = is_open ? failure(&everywhere, function) : UNINITIALIZED;
    return code || !d ? code : failure(&d->failing, function);
}

#define CHECK(d) do { int code = check(d, __func__); if (code) return code; } while (0)

static device *child_of(int parent, unsigned index) {
    for (int i = 0; i < device_count; i++)
        if (devices[i].parent == parent && !index--) return &devices[i];
    return NULL;
}

static int has_mig(const device *d) { return child_of(d - devices, 0) != NULL; }

static int copy(char *to, unsigned size, const char *text) {
    return snprintf(to, size, "%s", text) < (int)size ? OK : TOO_SMALL;
}

int nvmlInitWithFlags(unsigned flags) {
    char line[512];
    FILE *state = fopen(path_of("state"), "r");
    device_count = everywhere.count = 0;
    while (fgets(line, sizeof line, state)) load_line(line);
    fclose(state);
    note("init");
    /* A process keeps the library that it first loaded, which fits one driver only. */
    if (!*library) strcpy(library, driver);
    int code = strcmp(library, driver) ? MISMATCH : failure(&everywhere, __func__);
    is_open = !code;
    return code;
}

int nvmlShutdown(void) { CHECK(NULL); is_open = 0; note("shutdown"); return OK; }
const char *nvmlErrorString(int code) { return "Stand-in error"; }
int nvmlSystemGetDriverVersion(char *to, unsigned n) { CHECK(NULL); return copy(to, n, driver); }
int nvmlDeviceGetUUID(device *d, char *to, unsigned n) { CHECK(d); return copy(to, n, d->uuid); }
int nvmlDeviceGetName(device *d, char *to, unsigned n) { CHECK(d); return copy(to, n, d->model); }
int nvmlDeviceGetGpuInstanceId(device *d, unsigned *id) { CHECK(d); *id = d->instance; return OK; }
int nvmlDeviceGetMaxMigDeviceCount(device *d, unsigned *n) { CHECK(d); *n = MIG_SLOTS; return OK; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    CHECK(NULL);
    for (*count = 0; child_of(-1, *count);) ++*count;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device **d) {
    CHECK(child_of(-1, index));
    return (*d = child_of(-1, index)) ? OK : INVALID;
}

int nvmlDeviceGetMigMode(device *d, unsigned *current, unsigned *pending) {
    CHECK(d);
    *current = *pending = has_mig(d);
    return OK;
}

/* The slots are filled from the end, so that a reader must step over empty ones. */
int nvmlDeviceGetMigDeviceHandleByIndex(device *d, unsigned slot, device **part) {
    CHECK(d);
    return (*part = child_of(d - devices, MIG_SLOTS - 1 - slot)) ? OK : NOT_FOUND;
}

int nvmlDeviceGetPciInfo_v3(device *d, pci *info) {
    CHECK(d);
    *info = (pci){.bus = d->bus};
    return OK;
}

int nvmlDeviceGetMemoryInfo(device *d, memory_v1 *m) {
    CHECK(d);
    *m = (memory_v1){d->total, d->total - d->reserved - d->used, d->reserved + d->used};
    return OK;
}

int nvmlDeviceGetMemoryInfo_v2(device *d, memory_v2 *m) {
    CHECK(d);
    if (m->version != (sizeof *m | 2 << 24)) return OTHER_VERSION;
    *m = (memory_v2){m->version, d->total, d->reserved, d->total - d->reserved - d->used, d->used};
    return OK;
}

int nvmlDeviceGetUtilizationRates(device *d, unsigned rates[2]) {
    CHECK(d);
    rates[0] = d->utilization;
    return d->parent >= 0 || has_mig(d) ? NOT_SUPPORTED : OK;
}

/* A GPU also lists the processes of its MIG devices. */
static int list(const device *asked, char kind, unsigned *count, process *to) {
    unsigned room = *count;
    /* Drivers 535.43 to 535.86 end each entry with one more figure. */
    size_t stride = sizeof(process) + (strncmp(driver, "535.54", 6) ? 0 : sizeof(bytes));
    *count = 0;
    for (device *d = devices; d < devices + device_count; d++) {
        if (d != asked && d->parent != asked - devices) continue;
        for (unsigned i = 0; i < d->process_count; i++)
            if (d->kinds[i] == kind && (*count)++ < room)
                *(process *)((char *)to + (*count - 1) * stride) = d->processes[i];
    }
    return *count > room ? TOO_SMALL : OK;
}

#define LISTING(kind, version)                                                               \
    int nvmlDeviceGet##kind##RunningProcesses_##version(device *d, unsigned *n, process *to) { \
        CHECK(d);                                                                            \
        return list(d, *#kind, n, to);                                                       \
    }
LISTING(Compute, v2) LISTING(Graphics, v2) LISTING(MPSCompute, v2)
LISTING(Compute, v3) LISTING(Graphics, v3) LISTING(MPSCompute, v3)

int nvmlEventSetCreate(void **set) {
    CHECK(NULL);
    if ((raised = fopen(path_of("events"), "r"))) unlink(path_of("events"));
    *set = &raised;
    return OK;
}

int nvmlDeviceRegisterEvents(device *d, bytes types, void *set) {
    CHECK(d);
    d->is_registered = types & XID_EVENT;
    return OK;
}

int nvmlEventSetWait_v2(void *set, event *e, unsigned milliseconds) {
    unsigned index, xid;
    CHECK(NULL);
    while (raised && fscanf(raised, "%u %u", &index, &xid) == 2) {
        *e = (event){&devices[index], XID_EVENT, xid, -1, -1};
        if (e->on->is_registered) return OK;
    }
    usleep(milliseconds * 1000);
    return TIMEOUT;
}

int nvmlEventSetFree(void *set) {
    CHECK(NULL);
    if (raised) fclose(raised);
    raised = NULL;
    return OK;
}

/* A libnvidia-ml.so.1 that answers from `answers.txt` beside it, which nvml.py writes.
 *
 * A line is "NAME DEVICE NUMBER ANSWER". An answer of !N is error N; !hang and !crash do that.
 * With no line, a call is not supported. The structures are laid out as in nvml.h.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, WRONG_VERSION = 25, SYSTEM = 0 };
typedef unsigned long long u64;
typedef long device; /* 1 and up for GPUs, 100 and up for MIG instances */
typedef struct { char legacy[16]; unsigned ids[5]; char bus_id[32]; } pci_info;
typedef struct { unsigned id, scope; u64 times[2]; int type, status; u64 value; } field_value;
typedef struct { unsigned pid; u64 memory; unsigned instances[2]; } process_info;
typedef struct { char cluster[16]; int status; unsigned clique; unsigned char state; } fabric_info;
typedef struct {
    unsigned version; fabric_info info; unsigned mask;
    unsigned char summary; /* only in the third version */
} fabric_info_v3;
typedef struct { unsigned version; u64 counts[11]; unsigned exceeded; } sram_status;

static char answer[256];

/* Read at every call, since a test may change an answer while a check runs. */
static const char *answers(void) {
    static char path[4096], text[1 << 20];
    if (!*path) {
        Dl_info self;
        dladdr(answers, &self);
        realpath(self.dli_fname, path);
        strcpy(strrchr(path, '/'), "/answers.txt");
    }
    text[0] = '\n';
    int file = open(path, O_RDONLY);
    text[1 + read(file, text + 1, sizeof text - 2)] = 0;
    close(file);
    return text;
}

static int ask(const char *name, device gpu, unsigned number) {
    char key[128];
    int length = snprintf(key, sizeof key, "\n%s %ld %u ", name, gpu, number);
    const char *found = strstr(answers(), key);
    if (!found) return NOT_SUPPORTED;
    snprintf(answer, sizeof answer, "%.*s", (int)strcspn(found + length, "\n"), found + length);
    if (!strcmp(answer, "!hang")) sleep(600);
    if (!strcmp(answer, "!crash")) raise(SIGKILL); /* which leaves no core file */
    return answer[0] == '!' ? atoi(answer + 1) : 0;
}

#define ASK(name, gpu, number) do { int e = ask(name, gpu, number); if (e) return e; } while (0)
#define GIVE(name, gpu, number) { ASK(name, gpu, number); *out = atoll(answer); return 0; }
#define COPY(name, gpu, number, to, size) \
    { ASK(name, gpu, number); snprintf(to, size, "%s", answer); return 0; }
#define TEXT(call, name) int call(device gpu, char *out, unsigned n) COPY(name, gpu, 0, out, n)
#define NUMBER(call, name, type) int call(device gpu, type *out) GIVE(name, gpu, 0)
#define NTH(call, name, type) int call(device gpu, unsigned n, type *out) GIVE(name, gpu, n)
/* Number 1 is the pending mode, which is otherwise the current one. */
#define MODE(call, name) int call(device gpu, unsigned *out, unsigned *pending) { \
    ASK(name, gpu, 0); *out = atoi(answer); \
    *pending = ask(name, gpu, 1) ? *out : atoi(answer); return 0; }

int nvmlInitWithFlags(unsigned flags) {
    puts("The real library may print too.");
    fflush(stdout);
    return ask("init", SYSTEM, 0);
}
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) GIVE("count", SYSTEM, 0)
int nvmlSystemGetCudaDriverVersion(int *out) GIVE("cuda", SYSTEM, 0)
int nvmlSystemGetDriverVersion(char *out, unsigned n) COPY("driver", SYSTEM, 0, out, n)
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *out) GIVE("handle", index + 1, 0)
int nvmlDeviceGetHandleByUUID(const char *uuid, device *out) {
    for (*out = 1; *out < 100; ++*out)
        if (!ask("uuid", *out, 0) && !strcmp(answer, uuid)) return 0;
    return NOT_FOUND;
}

TEXT(nvmlDeviceGetUUID, "uuid")
TEXT(nvmlDeviceGetName, "name")
TEXT(nvmlDeviceGetSerial, "serial")
TEXT(nvmlDeviceGetVbiosVersion, "vbios")
MODE(nvmlDeviceGetMigMode, "mig")
MODE(nvmlDeviceGetEccMode, "ecc")
NUMBER(nvmlDeviceGetMemoryInfo, "memory", u64) /* the total comes first */
NUMBER(nvmlDeviceGetVirtualizationMode, "virtualization", unsigned)
NUMBER(nvmlDeviceGetEnforcedPowerLimit, "power_limit", unsigned)
NUMBER(nvmlDeviceGetPowerManagementDefaultLimit, "default_power_limit", unsigned)
NUMBER(nvmlDeviceGetPersistenceMode, "persistence", unsigned)
NUMBER(nvmlDeviceGetMaxMigDeviceCount, "mig_slots", unsigned)
NUMBER(nvmlDeviceGetGpuInstanceId, "gpu_instance", unsigned)
NUMBER(nvmlDeviceGetComputeInstanceId, "compute_instance", unsigned)
NUMBER(nvmlDeviceGetCurrentClocksEventReasons, "clock_events", u64)
NUMBER(nvmlDeviceGetCurrentClocksThrottleReasons, "clock_events", u64)
NUMBER(nvmlDeviceGetPowerUsage, "power", unsigned)
NTH(nvmlDeviceGetClockInfo, "clock", unsigned)
NTH(nvmlDeviceGetTemperature, "temperature", unsigned)
NTH(nvmlDeviceGetMigDeviceHandleByIndex, "mig_handle", device)
NTH(nvmlDeviceGetNvLinkState, "link_state", unsigned)
NTH(nvmlDeviceGetNvLinkRemoteDeviceType, "link_kind", unsigned)

int nvmlDeviceGetTotalEccErrors(device gpu, int uncorrected, int aggregate, u64 *out)
    GIVE(uncorrected && !aggregate ? "ecc_uncorrected" : "other_ecc_count", gpu, 0)
int nvmlDeviceGetPciInfo_v3(device gpu, pci_info *out) COPY("pci", gpu, 0, out->bus_id, 32)
int nvmlDeviceGetNvLinkRemotePciInfo_v2(device gpu, unsigned link, pci_info *out)
    COPY("link_peer", gpu, link, out->bus_id, 32)

#define SCAN(name, ...) { ASK(name, gpu, 0); sscanf(answer, __VA_ARGS__); return 0; }
int nvmlDeviceGetRemappedRows(device gpu, int *corrected, int *not, int *pending, int *failed)
    SCAN("remapped_rows", "%d %d %d %d", corrected, not, pending, failed)
int nvmlDeviceGetSramEccErrorStatus(device gpu, sram_status *out) {
    if (out->version != (1 << 24 | sizeof *out)) return WRONG_VERSION;
    SCAN("sram_exceeded", "%u", &out->exceeded)
}
static int fabric(device gpu, fabric_info *out) {
    if (!ask("cluster", gpu, 0))
        for (int i = 0; i < 16; i++) sscanf(answer + 2 * i, "%2hhx", &out->cluster[i]);
    if (!ask("clique", gpu, 0)) out->clique = atoll(answer);
    SCAN("fabric", "%hhu %d", &out->state, &out->status)
}
int nvmlDeviceGetGpuFabricInfo(device gpu, fabric_info *out) { return fabric(gpu, out); }
int nvmlDeviceGetGpuFabricInfoV(device gpu, fabric_info_v3 *out) {
    int third = out->version == (3 << 24 | sizeof *out) && ask("no_fabric_v3", SYSTEM, 0);
    if (!third && out->version != (2 << 24 | (sizeof *out - 4))) return WRONG_VERSION;
    if (!ask("health_mask", gpu, 0)) out->mask = atoll(answer);
    if (third && !ask("health_summary", gpu, 0)) out->summary = atoi(answer);
    return fabric(gpu, &out->info);
}

int nvmlDeviceGetFieldValues(device gpu, int count, field_value *fields) {
    for (field_value *each = fields; each < fields + count; each++) {
        each->status = each->id == 165 ? ask("link_detail", gpu, each->scope)
                                       : ask("field", gpu, each->id);
        each->value = each->status ? 1 : atoll(answer); /* a field that failed holds rubbish */
    }
    return 0;
}

/* `padding` is what some R535 drivers add to each entry of the _v3 calls. */
static int list(const char *name, device gpu, unsigned *count, char *out, int padding) {
    unsigned room = *count;
    ASK(name, gpu, 0);
    *count = atoi(answer);
    if (*count > room) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) {
        ASK(name, gpu, i + 1);
        process_info entry = {atoi(answer), 1 << 30, {-1, -1}};
        memcpy(out + i * (sizeof entry + padding), &entry, sizeof entry);
    }
    return 0;
}
#define LIST(call, name, padding) \
    int call(device gpu, unsigned *n, char *out) { return list(name, gpu, n, out, padding); }
#define OLD_LIST(call, name) int call(device gpu, unsigned *n, char *out) { \
    return ask("v2_unsupported", SYSTEM, 0) ? list(name, gpu, n, out, 0) : NOT_SUPPORTED; }
#define PADDING (ask("process_padding", SYSTEM, 0) ? 0 : atoi(answer))
OLD_LIST(nvmlDeviceGetComputeRunningProcesses_v2, "compute")
LIST(nvmlDeviceGetComputeRunningProcesses_v3, "compute", PADDING)
OLD_LIST(nvmlDeviceGetGraphicsRunningProcesses_v2, "graphics")
LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, "graphics", PADDING)

#include "backends/cpu/machine.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#endif

enum { MAX_THREADS = 1024, INTERNAL_THREADGROUP_MEMORY = 512 << 10 };

static struct {
    char name[64];
    const char *architecture;
    mc_digest features;
} host;

#ifdef __x86_64__

static bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

static void examine(mc_hasher *hasher) {
    // Each leaf's registers, less those that differ between the cores of one machine.
    static const struct {
        unsigned leaf, subleaf, masks[4];
    } LEAVES[] = {{1, 0, {~0U, 0, ~0U, ~0U}},
                  {7, 0, {0, ~0U, ~0U, ~0U}},
                  {7, 1, {~0U, 0, 0, ~0U}},
                  {0xd, 1, {~0U, 0, 0, 0}},
                  {0x80000001, 0, {0, 0, ~0U}}};
    unsigned values[MC_COUNT(LEAVES)][4] = {0}, saved_state = 0, unused;
    for (size_t i = 0; i < MC_COUNT(LEAVES); i++) {
        unsigned *r = values[i];
        __get_cpuid_count(LEAVES[i].leaf, LEAVES[i].subleaf, r, r + 1, r + 2, r + 3);
        for (int j = 0; j < 4; j++) {
            r[j] &= LEAVES[i].masks[j];
        }
    }
    unsigned basic = values[0][2], extended = values[1][1];
    if (basic & bit_OSXSAVE) {
        __asm__("xgetbv" : "=a"(saved_state), "=d"(unused) : "c"(0));
    }
    mc_hasher_field(hasher, values, sizeof values);
    mc_hasher_field(hasher, &saved_state, sizeof saved_state);

    bool v2 = has_all(basic, bit_SSE4_2 | bit_POPCNT);
    bool v3 = v2 && has_all(basic, bit_FMA | bit_F16C) && has_all(extended, bit_AVX2 | bit_BMI2) &&
              has_all(saved_state, 0x6);
    bool v4 = v3 && has_all(saved_state, 0xe0) &&
              has_all(extended, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    static const char *const LEVELS[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
    host.architecture = LEVELS[v2 + v3 + v4];

    unsigned brand[3][4] = {0};
    for (unsigned i = 0; i < 3; i++) {
        __get_cpuid(0x80000002 + i, brand[i], brand[i] + 1, brand[i] + 2, brand[i] + 3);
    }
    memcpy(host.name, brand, sizeof brand);
}

#elif defined(__APPLE__)

static void examine(mc_hasher *hasher) {
    size_t size = sizeof host.name - 1;
    sysctlbyname("machdep.cpu.brand_string", host.name, &size, NULL, 0);
    mc_hasher_string(hasher, host.name);
    host.architecture = "arm64";
}

#else

static void examine(mc_hasher *hasher) {
    unsigned long capabilities[] = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2), 0};
    if (capabilities[0] & HWCAP_CPUID) {
        __asm__("mrs %0, midr_el1" : "=r"(capabilities[2])); // the model; Linux emulates this
    }
    mc_hasher_field(hasher, capabilities, sizeof capabilities);
    host.architecture = "arm64";
}

#endif

static void examine_host(void) {
    mc_hasher hasher = mc_hasher_start();
    examine(&hasher);
    host.features = mc_hasher_finish(&hasher);
    for (size_t end = strlen(host.name); end > 0 && host.name[end - 1] == ' ';) {
        host.name[--end] = '\0';
    }
}

const mc_digest *mc_cpu_features(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, examine_host);
    return &host.features;
}

static long usable_cores(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return CPU_COUNT(&allowed);
    }
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

static bool count_threads(uint32_t *count, mc_error *error) {
    const char *setting = getenv("MTLCOMPUTE_NUM_THREADS");
    if (!setting || !*setting) {
        long cores = usable_cores();
        *count = (uint32_t)MC_MAX(MC_MIN(cores, (long)MAX_THREADS), 1);
        return true;
    }
    char *end;
    long wanted = strtol(setting, &end, 10);
    *count = (uint32_t)wanted;
    return (!*end && wanted >= 1 && wanted <= MAX_THREADS) ||
           mc_fail(error, MC_ERROR_DEVICE,
                   "MTLCOMPUTE_NUM_THREADS is '%s'; set it to a whole number from 1 to %d, or "
                   "unset it to use every core",
                   setting, MAX_THREADS);
}

int mc_cpu_count(mc_error *error) {
    (void)error;
    return 1;
}

bool mc_cpu_describe(mc_device_info *info, mc_error *error) {
    mc_cpu_features();
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    *info = (mc_device_info){
        .simd_width = MC_SIMD_WIDTH,
        .max_group_size = MC_MAX_GROUP_SIZE,
        .max_group_extent = {MC_MAX_GROUP_SIZE, MC_MAX_GROUP_SIZE, MC_MAX_GROUP_SIZE},
        .max_threadgroup_memory = MC_MAX_THREADGROUP_MEMORY,
        .internal_threadgroup_memory = INTERNAL_THREADGROUP_MEMORY,
        .scalars = (1U << MC_SCALAR_COUNT) - 1,
        .max_buffer_bytes = memory,
        .total_memory = memory,
        .unified_memory = true,
        .serial_threads = true,
        .simd_reductions = true,
        .simd_matrices = true,
    };
    const char *name = host.name + strspn(host.name, " ");
    (void)snprintf(info->name, sizeof info->name, "%s", *name ? name : "CPU");
    (void)snprintf(info->architecture, sizeof info->architecture, "%s", host.architecture);
    return count_threads(&info->compute_units, error);
}

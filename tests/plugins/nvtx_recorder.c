/* Loaded through NVTX_INJECTION64_PATH, as a profiler is. Prints each range as `name( ... ) `. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static nvtxDomainHandle_t create_domain(const char *name) {
    static int handle;
    fprintf(stderr, "domain %s\n", name);
    return (nvtxDomainHandle_t)&handle;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes) {
    return domain ? fprintf(stderr, "%s( ", attributes->message.ascii) : 0;
}

static int pop(nvtxDomainHandle_t domain) {
    return domain ? fprintf(stderr, ") ") : 0;
}

static void name_thread(uint32_t thread, const char *name) {
    fprintf(stderr, "thread %s\n", name);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE_NameOsThreadA] = (NvtxFunctionPointer)name_thread;
    return 1;
}

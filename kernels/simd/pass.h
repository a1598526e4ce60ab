/* The passes of `cpu`, one for each instruction set. */
#ifndef GEM_KERNELS_SIMD_PASS_H
#define GEM_KERNELS_SIMD_PASS_H

#include "kernels/plain/scan.h"

/* Uses up the streams, as gem_scan_streams does. Returns false if time goes backwards in them. */
typedef bool gem_pass(gem_scan *scan, gem_streams *streams);

gem_pass gem_pass_avx2, gem_pass_avx512;

/* The instruction set that was asked for, or else the host's best that GEMSXR_ISA allows. */
gem_status gem_cpu_choose_isa(gem_isa wanted, gem_isa *isa);

#endif

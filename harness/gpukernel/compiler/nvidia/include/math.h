// NVRTC has the functions built in.
#pragma once
#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")

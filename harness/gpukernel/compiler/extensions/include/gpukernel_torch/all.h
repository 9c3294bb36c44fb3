// What every header of torch's stands for.
#pragma once

#include "numbers.h"
#include "complex.h"
#include "device.h"
#include "tensor_info.h"
#ifndef __CUDACC_RTC__  // which compiles no host code
#include "errors.h"
#include "options.h"
#include "tensor.h"
#include "functions.h"
#include "arguments.h"
#include "dispatch.h"
#include "streams.h"
#include "stable.h"
#include "boxing.h"
#endif

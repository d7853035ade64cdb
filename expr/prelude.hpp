#pragma once

// The kernels' scalar prelude, for use on the host. Each file needs the ones above it.
#include "expr/prelude/types.h"

#include "expr/prelude/conversions.h"
#include "expr/prelude/maths.h"

#include "expr/prelude/complex.h"
#include "expr/prelude/random.h"

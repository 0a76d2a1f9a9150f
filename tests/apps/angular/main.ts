// The JIT compiler must be evaluated before any other Angular package, and esbuild does not order static imports across chunks.
import "@angular/compiler";

import("./bootstrap");

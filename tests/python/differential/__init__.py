"""Hunts for wrong results in random valid ONNX graphs.

`recipes` and `layers` grow a `draft` into a `case`, or `shortcuts` builds one around a large sum
with awkward `feeds`. The `oracle` says what the case must give and, with `sums`, how far from that
a right answer may be; `peers` hold each of its steps against ONNX Runtime. A `trial`
compiles the case and compares, in a process that `campaign` watches, and `shrink` cuts down what
fails.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

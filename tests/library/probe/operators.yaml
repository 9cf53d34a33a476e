op: echo
doc: Stores the parameter that `which` names.
tensors:
  out: {type: tensor<float64>, access: inout}
params:
  which: enum<i32|i64|u32|u64|f32|f64|flags|maybe>
  i32:   {type: int32, default: -2147483648}
  i64:   {type: int64, default: 4294967301}
  u32:   {type: uint32, default: 4294967295}
  u64:   {type: uint64, default: 18446744073709551615}
  f32:   {type: float, default: 0.1}
  f64:   {type: double, default: 0.30000000000000004}
  low:   {type: bool, default: false}
  high:  {type: bool, default: true}
  maybe: optional<double>
kernel: |
  out = low + 2 * high
  out = i32 if which == "i32" else out
  out = i64 if which == "i64" else out
  out = u32 if which == "u32" else out
  out = u64 if which == "u64" else out
  out = f32 if which == "f32" else out
  out = f64 if which == "f64" else out
  if which == "maybe":
      out = -1 if maybe is None else maybe
---
op: unwritten
doc: Hand-written, and never implemented.
tensors:
  matrix: {type: tensor, rank: 2}
  view:   {type: optional<tensor<int32>>, strided: true}
  out:    {type: tensor<float32>, access: out, like: matrix}
params:
  label:  {type: string, default: ""}
  pads:   {type: tuple<tuple<int32>>, default: [], min: 0}
  seed:   {type: uint64, default: 1, above: 0, max: 18446744073709551614}
  count:  {type: int64, default: 0, below: 9007199254740993}
  single: {type: float, default: 0, max: 0}
  double: {type: double, default: 0, max: 0}
---
op: conditional
doc: Has a condition on each kind of parameter.
tensors:
  xs: {type: list<tensor<float32>>, access: inout, each: x}
params:
  rates:  {type: tuple<double>, each: rate, default: 1, min: 0}
  limit:  optional<float>
  shares: {type: tuple<double>, length: 2, default: [0.25, 0.75]}
  mode:   {type: enum<plain|warm>, default: plain}
  count:  {type: uint32, default: 0}
  fast:   {type: bool, default: false}
  ends:   {type: tuple<optional<double>>, length: 2, default: [null, null]}
require:
  - limit is None or rate <= limit
  - shares[0] + shares[1] == 1
  - mode != "warm" or max(count, 1) > 10000
  - not fast or
    limit is not None  # Two lines.
  - ends[0] is None or ends[1] is None or ends[0] < ends[1]
kernel: |
  x *= rate
  if ends[1] is not None:
    x = min(x, ends[1])

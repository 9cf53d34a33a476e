op: starts
doc: Changes no state, so that a step shows how each starts.
dtypes: {T: [float32, float64]}
tensors:
  xs:      {type: list<tensor<T>>, access: inout, each: x}
  dxs:     {type: list<tensor<T>>, each: dx}
  ones:    {type: list<tensor<T>>, access: inout, each: one}
  lows:    {type: list<tensor<T>>, access: inout, each: low}
  seededs: {type: list<tensor<T>>, access: inout, each: seeded}
  anchors: {type: optional<list<tensor<T>>>, access: inout, each: anchor}
  extras:  {type: optional<list<tensor<T>>>, access: inout, each: extra}
  norm:    {type: tensor<float64>, access: out}
params:
  rates:    {type: tuple<double>, each: rate}
  seeds:    {type: tuple<double>, each: seed, default: 3}
  anchoreds: {type: tuple<bool>, each: anchored, default: false}
  bonus:    optional<double>
kernel: |
  one, low, seeded = one, low, seeded
  norm = sqrt(total(sum(dx * dx))) if bonus is not None else 0
  x -= rate * dx
  if anchor is not None:
      anchor = anchor
  if extra is not None:
      extra = extra
optimizer:
  name: Starts
  weights: x
  grads: dx
  state:
    one: {init: 1}
    low: {init: inf}
    seeded: {init: seed}
    anchors: {init: weights, when: anchored}
    extra: {init: -0.5, when: bonus}
---
op: awkward
doc: "a \"\"\" b */ C:\\users\\new {{ x }} β₂ ends in \\"
tensors:
  ws: {type: list<tensor<float64>>, access: inout, each: w}
  gs: {type: list<tensor<float64>>, each: g}
params:
  lambda:      {type: double, doc: 'say """'}
  params:      {type: double, default: 0}
  name:        {type: double, default: 0}
  state_dtype: {type: double, default: 0}
  fused:       {type: double, default: 0}
  super:       {type: double, default: 0}
  float:       {type: double, default: .inf}
  mode:        {type: enum<plain|signed>, default: plain}
  scale:       {type: tuple<double>, length: 1, default: [1]}
  limits:      {type: optional<tuple<double>>, each: limit}
kernel: |
  (factor,) = scale
  update = sign(g) if mode == "signed" else g
  if limit is not None:
      update = min(update, limit)
  w = min(w - lambda_ * factor * update + params + 2 * name + 4 * state_dtype, float)
  w += 8 * fused + 16 * super
optimizer: {name: Optimizer, weights: ws, grads: gs, positional: [lambda, mode]}
---
op: by_hand
doc: For weights of one element. Counts its visits, and moves by the count times the first stride.
tensors:
  weights: {type: list<tensor<float64>>, access: inout}
  grads:   list<tensor<float64>>
  visits:  {type: list<tensor<int32>>, access: inout}
params:
  ticks:   {type: tuple<int32>, each: tick, min: 1}
  label:   {type: string, default: "a\"b"}
  strides: {type: tuple<tuple<double>>, each: stride, default: [1, 2]}
optimizer: {name: ByHand, weights: weights, grads: grads, step: tick, positional: []}
---
op: averaged
doc: Descends on a master copy, and keeps an average of the weights.
tensors:
  ws:    {type: list<tensor<float16>>, access: inout, each: w}
  gs:    {type: list<tensor<float16>>, each: g}
  wides: {type: list<tensor<float32>>, access: inout, each: wide}
  means: {type: list<tensor<float32>>, access: inout, each: mean}
kernel: |
  wide -= g
  w = wide
  mean = (mean + w) / 2
optimizer: {name: Averaged, weights: ws, grads: gs, state: {wide: {init: weights}, mean: {init: weights}}}
---
op: gauged
doc: Has a number for each weight and two for the optimizer, and takes every kind of reduction.
dtypes: {T: [float64, float32]}
tensors:
  ws:      {type: list<tensor<T>>, access: inout, each: w}
  gs:      {type: list<tensor<T>>, each: g}
  origins: {type: list<tensor<T>>, access: inout, each: origin}
  peaks:   {type: tensor<T>, access: inout, each: peak}
  pace:    {type: tensor<float64>, access: inout}
  is_open: {type: tensor<bool>, access: inout}
params:
  lrs:  {type: tuple<double>, each: lr, default: 1}
  base: {type: double, default: 0.5}
require: [lr * base < 100, base != 7]
kernel: |
  peak = max(peak, amax(abs(g)))
  pace += total(mean(g * g))
  origin = origin
  is_open = is_open
  w -= lr * base * g / (peak * pace)
optimizer:
  name: Gauged
  weights: ws
  grads: gs
  state:
    origin: {init: weights}
    peak: {init: base}
    pace: {init: 1}
    is_open: {init: 1, required_by_step: Call rewind() once more.}
  methods: {rewind: rewind}
---
op: rewind
doc: Swaps the weights with their origins.
dtypes: {T: [float64, float32]}
tensors:
  is_open: {type: tensor<bool>, access: inout}
  ws:      {type: list<tensor<T>>, access: inout, each: w}
  origins: {type: list<tensor<T>>, access: inout, each: origin}
kernel: |
  now = w
  w = origin
  origin = now
  is_open = not is_open
---
op: tallied
doc: Each group adds up its own rates, and the optimizer its gradients.
tensors:
  ws:    {type: list<tensor<float64>>, access: inout, each: w}
  gs:    {type: list<tensor<float64>>, each: g}
  spent: {type: tensor<float64>, access: inout}
  seen:  {type: tensor<float64>, access: inout}
params:
  lr: {type: double, default: 1}
kernel: |
  spent += lr
  seen += total(sum(g))
  w -= spent * g
optimizer: {name: Tallied, weights: ws, grads: gs, state: {spent: {per_group: true, init: lr}}}

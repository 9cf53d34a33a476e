op: gelu_tanh
tensors: {x: tensor<float32>, y: {type: tensor<float32>, access: out}}
kernel: |
  y = 0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x ** 3)))
---
op: gelu_erf
tensors: {x: tensor<float32>, y: {type: tensor<float32>, access: out}}
kernel: |
  y = 0.5 * x * (1 + erf(x * 0.7071067811865476))
---
op: swiglu
tensors: {gate: tensor<float32>, up: tensor<float32>, y: {type: tensor<float32>, access: out}}
kernel: |
  y = gate * sigmoid(gate) * up

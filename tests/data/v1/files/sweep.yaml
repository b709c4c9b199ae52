models:
  - two_conv.onnx
  - {model: ring.nir, timesteps: 4, rate: 0.5}
chips: cramped.yaml
batch: 2
objective: "latency:2,energy:1"
set:
  dram.capacity: [1 GiB, 0]
  core.sram: [64 B, 4 KiB]
evals: 50

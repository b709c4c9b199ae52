format: 2
name: n150-like
clock: 1 GHz
precision: {activation: fp8, weight: fp8, accumulator: f32}
core:
  sram: 1464 KiB
  alignment: 32 B
  array:
    - {size: 8, over: [y, x, n]}
    - {size: 16, over: [c]}
    - {size: 16, over: [k, g]}
  vector_lanes: 32
  overlap: true
levels:
  - {name: core, grid: [10, 12], topology: one_way_tori, bandwidth: 30 B/cycle, latency: 10 cycles, energy: 5.6 pJ/B, multicast: true, empty: {columns: [0, 5], rows: [0, 6, 10, 11]}}
noc: {port_bandwidth: 28.1 B/cycle, memory_port_bandwidth: 23.2 B/cycle}
dram:
  capacity: 12 GiB
  bandwidth: 265 GB/s
  energy: 60 pJ/B
  ports: [[0, 1], [0, 11], [0, 5], [0, 7], [5, 1], [5, 11], [5, 2], [5, 9], [5, 3], [5, 8], [5, 5], [5, 7]]
energy: {mac: 0.018 pJ, vector: 0.0873 pJ, sram_read: 1.05 pJ/B, sram_write: 1.87 pJ/B, static: 0 W}

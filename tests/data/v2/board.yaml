# A board of two chips that uses every field of format 2.
format: 2
name: board
clock: 1 GHz
precision: {activation: int8, weight: bfp8, accumulator: int32}
core:
  sram: 16 KiB
  alignment: 8 B
  array:
    - {size: 8, over: [c]}
    - {size: 8, over: [k]}
  vector_lanes: 8
  overlap: true
  rates: {int4: 2, f16: 0.5}
  rates_follow: weight
  launch: 20 ns
  sram_bandwidth: 64 B/cycle
  buffers:
    - {name: w, holds: [weight], size: 1 KiB, read: 0.1 pJ/B, write: 0.1 pJ/B}
    - {name: sums, holds: [output], size: 256 B, read: 0.05 pJ/B, write: 0.05 pJ/B}
kinds:
  little:
    at: [[1, 1], [4, 1]]
    sram: 8 KiB
    array:
      - {size: 4, over: [c]}
      - {size: 4, over: [k]}
  vector: {at: [[2, 1], [5, 1]], array: [], vector_lanes: 32}
levels:
  - name: core
    grid: [3, 2]
    topology: one_way_tori
    bandwidth: 8 GB/s
    latency: 1 cycles
    energy: 1 pJ/B
    multicast: true
    empty: [[0, 0]]
    dram: {capacity: 1 MiB, bandwidth: 4 GB/s, energy: 50 pJ/B, ports: [[0, 0]], latency: 40 ns}
    sram: {size: 32 KiB, bandwidth: 16 B/cycle, energy: 3 pJ/B, ports: [east], latency: 4 cycles}
  - name: chip
    grid: [2, 1]
    topology: ring
    links_at: [[1, 0]]
    bandwidth: 2 GB/s
    latency: 50 ns
    energy: 10 pJ/B
    multicast: false
noc:
  port_bandwidth: 8 B/cycle
  memory_port_bandwidth: 16 B/cycle
  port_latency: 2 cycles
  packet_size: 256 B
  packet_issue: 4 cycles
  relay: true
energy: {mac: 0.1 pJ, vector: 0.1 pJ, sram_read: 1 pJ/B, sram_write: 1 pJ/B, static: 1 mW}

# A generic chip whose weights sit in the cells of crossbar arrays, with room for GoogLeNet. Every figure is assumed.
format: 1
name: crossbar
clock: 1 GHz
precision: {activation: int8, weight: int8, accumulator: int32}
core:
  sram: 256 KiB         # for activations, biases and partial sums
  alignment: 16 B
  array: []             # products of two activations run on the lanes
  crossbar:
    arrays: 8           # in one core; they work at the same time
    rows: 256           # the fan-in of one array
    columns: 256        # its fan-out; a cell holds one whole weight
    cycles: 100         # for one vector, conversions included
  vector_lanes: 64
  overlap: true
levels:
  - name: core
    grid: [8, 8]
    topology: mesh
    bandwidth: 32 B/cycle
    latency: 2 cycles
    energy: 5.6 pJ/B
    multicast: true
dram:
  capacity: 0
  bandwidth: 16 GB/s    # for the network's inputs and outputs
  energy: 60 pJ/B
  ports: [west]
energy:
  mac: 0.05 pJ          # for each cell that holds a weight, conversions included
  vector: 0.0873 pJ
  sram_read: 1.05 pJ/B
  sram_write: 1.87 pJ/B
  static: 0 W

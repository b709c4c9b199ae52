# The cores of tile16 in an 8x8 grid, with four times the DRAM bandwidth.
format: 1
name: tile64
clock: 1 GHz
precision: {activation: int8, weight: int8, accumulator: int32}
core:
  sram: 1 MiB
  alignment: 16 B
  array:                # the axes of the MAC array, each with the loops that it may unroll
    - {size: 8, over: [c]}
    - {size: 8, over: [k]}
    - {size: 4, over: [c, y, n, g]}
    - {size: 4, over: [k, x, n, g]}
  vector_lanes: 64
  overlap: true         # a core computes while its data moves
levels:                 # from the cores outwards; add an entry for chips on a board
  - name: core
    grid: [8, 8]        # columns, rows
    topology: mesh      # or torus
    bandwidth: 24 GB/s  # of one link, in one direction
    latency: 0          # cycles a hop
    energy: 5.6 pJ/B    # a hop
    multicast: true
dram:
  capacity: 16 GiB      # 0 for a chip without DRAM
  bandwidth: 64 GB/s    # shared by all ports, and by reads and writes
  energy: 60 pJ/B
  ports: [west, east]   # whole edges, or cores as [x, y]
energy:
  mac: 0.018 pJ
  vector: 0.0873 pJ
  sram_read: 1.05 pJ/B
  sram_write: 1.87 pJ/B
  static: 0 W           # of one core

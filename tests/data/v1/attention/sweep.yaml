models: [{model: tiny_transformer.onnx, dims: {sequence: 12}}]
chips: cramped.yaml
evals: 30

"""Language models, from the config.json that transformers reads."""

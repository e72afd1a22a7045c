"""The project's own tools: the lint, the fuzzer and the generators of tables."""

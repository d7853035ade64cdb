kiln: 1
plugins: [build/plugins]
steps:
  squares: "[4.0, 9.0, 16.0]"
  roots:
    example.settle: {x: squares, step: "lambda x: (x + squares / x) / 2"}
print: [roots.x]

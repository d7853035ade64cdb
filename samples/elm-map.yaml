# Lays handwritten digits out in the plane by ELMVIS+. The labels only colour the map; they play no part in making it.
kiln: 1
seed: 0
params:
  count: 600
steps:
  digits: {load: data/digits.csv}
  x, label: digits[:count, :64], digits[:count, 64]
  map:
    elm.visualize: {x: x - x.mean(0)}
  figure:
    plot.scatter:
      x: map.places[:, 0]
      y: map.places[:, 1]
      color: label
      colorlabel: digit
      title: An ELMVIS+ map of handwritten digits
      width: 680
      height: 620
print: [map.similarity]
save:
  digits-map.png: figure

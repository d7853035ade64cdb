# The Mandelbrot set. Each pixel leaves the loop on its own, in one kernel.
# For a deep zoom: --dtype float64 --set x=-0.743643887 --set y=0.131825904 --set span=1e-7 --set limit=5000
kiln: 1
dtype: float32
include: [mandelbrot.kiln]
params: {x: -0.7, y: 0.0, span: 3.8, width: 1280, height: 800, limit: 500}
steps:
  time: escape_time(plane(complex(x, y), span, width, height), limit)
  area: mean(time >= limit) * span * span * height / width
print: [area]
save:
  mandelbrot.png: coloured(time, limit)

# A ray tracer of coloured spheres. raytracer.kiln follows one ray, and vmap makes that a picture.
kiln: 1
dtype: float32
include: [raytracer.kiln]
params: {width: 640, height: 400, bounces: 5, rays: 2}   # a pixel is the mean of rays x rays
steps:
  spheres: |
    array([[ 0.0, -200.0,  0.0, 200.0,  0.75, 0.72, 0.65,  0.15],
           [ 0.0,    1.0,  0.6,   1.0,  0.90, 0.90, 0.90,  0.80],
           [-1.9,    0.7, -0.2,   0.7,  0.90, 0.06, 0.05,  0.20],
           [ 1.9,    0.8,  0.0,   0.8,  0.04, 0.20, 0.90,  0.20],
           [-0.7,    0.4, -1.5,   0.4,  1.00, 0.65, 0.03,  0.15],
           [ 0.8,    0.3, -1.8,   0.3,  0.05, 0.70, 0.15,  0.15]])
  light: render(spheres, rays * width, rays * height, bounces)
  picture: clip(light.reshape(height, rays, width, rays, 3).mean((1, 3)), 0, 1) ** (1 / 2.2)
save:
  spheres.png: picture

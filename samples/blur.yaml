# Blurs a picture. For your own: --set picture=photo.jpg
kiln: 1
dtype: float32
include: [blur.kiln]
params:
  picture: test_card(384)
  sigma: 4                   # in pixels
functions:
  test_card: |
    def test_card(n):
        x, y = meshgrid(linspace(-1, 1, n), linspace(-1, 1, n))
        is_lit = sin(18 * arctan2(y, x)) > 0 if hypot(x, y) < 0.9 else sin(25 * x) * sin(25 * y) > 0
        return uint8(is_lit[..., None] * stack((170 + 85 * x, 170 + 85 * y, 170 - 85 * x), -1))
steps:
  blurred: rint(blur(float32(picture), sigma)).astype(picture.dtype)
save:
  sharp.png: picture
  blurred.png: blurred

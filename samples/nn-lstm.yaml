# An LSTM, trained through time, listens to a noisy wave of unknown pitch and says where it will be some steps later.
kiln: 1
seed: 0
dtype: float32
params:
  length: 48
  ahead: 4
  units: 32
  samples: 1024
  epochs: 20
functions:
  waves: |
    def waves(count, length, ahead):
        pitch, phase = uniform(0.2, 0.7, (count, 1, 1)), uniform(0, 2 * pi, (count, 1, 1))
        wave = sin(pitch * linspace(0, length + ahead - 1, length + ahead)[:, None] + phase)
        return wave[:, :length] + normal(0, 0.2, (count, length, 1)), wave[:, ahead:]
steps:
  x, y: waves(samples, length, ahead)
  heard, later: waves(256, length, ahead)
  model:
    nn.fit:
      network:
        - nn.LSTM(1, units, return_sequences=True)
        - nn.Dense(units, 1)
      x: x
      y: y
      loss: nn.mean_squared_error
      learning_rate: 0.02
      schedule: "lambda done: 1 - done"
      clip_norm: 1
      epochs: epochs
  guess:
    nn.predict: {model: model, x: heard}
  # Over the second half, by when it has had time to find the pitch.
  error: sqrt(mean(square(guess.y - later)[:, length // 2:]))
  error_of_no_change: sqrt(mean(square(heard - later)[:, length // 2:]))
  forecast:
    plot.line:
      y: hstack((heard[0], later[0], guess.y[0]))
      labels: [heard, what comes later, forecast]
      title: An LSTM's forecast of a wave that it was not trained on
      xlabel: step
print: [error, error_of_no_change]
save:
  lstm.npz: model
  lstm.png: forecast

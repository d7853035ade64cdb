# Separates two instruments in a WAV file, by convolutive NMF of its spectrogram.
kiln: 1
seed: 0
params:
  mixture: data/duet.wav     # for your own, --set mixture=mine.wav
steps:
  recording: {load: mixture}
  mono: recording.samples.mean(1)
  hertz, seconds, spectrum: stft(mono, recording.rate, nperseg=512)
  model:
    nmf.convolutive: {v: abs(spectrum), rank: 2, frames: 8, loss: kl, init: nndsvda}
  # Each component's share of the complex spectrum keeps the mixture's phase.
  first:
    nmf.reconstruct: {model: model, components: 0, v: spectrum}
  second:
    nmf.reconstruct: {model: model, components: 1, v: spectrum}
  separated: istft(stack((first.v, second.v)))[1][:, :len(mono), None]
  spectrogram:
    plot.heatmap:
      z: 20 * log10(abs(spectrum) / max(abs(spectrum)))
      x: seconds
      y: hertz
      limits: [-70, 0]
      title: The mixture
      xlabel: seconds
      ylabel: Hz
      colorlabel: dB
  loudness:
    plot.line:
      x: seconds
      y: norm(stack((first.v, second.v)), axis=1).T
      labels: [instrument 1, instrument 2]
      title: When each instrument plays
      xlabel: seconds
      ylabel: amplitude
print: [model.error, model.iterations]
save:
  instrument-1.wav: "{'samples': separated[0], 'rate': recording.rate}"
  instrument-2.wav: "{'samples': separated[1], 'rate': recording.rate}"
  mixture.png: spectrogram
  instruments.png: loudness

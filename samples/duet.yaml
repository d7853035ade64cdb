# Synthesises two instruments, and saves each and their mixture. nmf-instruments.yaml takes the mixture apart again.
kiln: 1
seed: 0
include: [duet.kiln]
params: {rate: 8000, seconds: 8}
functions:
  sound: "lambda signal, rate: {'samples': signal[:, None], 'rate': rate}"
steps:
  loud: duet(rate, seconds)
  voices: 0.9 * loud / max(sum(abs(loud), 0))
save:
  duet.wav: sound(sum(voices, 0), rate)
  plucked.wav: sound(voices[0], rate)
  blown.wav: sound(voices[1], rate)

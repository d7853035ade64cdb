kiln-plugin: 1
name: nn
version: 0.1.0
summary: Neural networks of Keras-style layers, trained by grad
library: kiln_nn
functions: layers.kiln
ops:
  build:
    summary: Make a model that is not trained, with random weights or with those given.
    inputs:
      network:
        type: function
        several: true
        help: &network_help A layer, a list or a map of layers to apply in turn, or a function that gives one of those.
      arguments: &arguments {type: list, optional: true, help: "For the network, if it is a function."}
      weights: &weights {type: record, optional: true, help: "Arrays by name, as in a safetensors file."}
    outputs:
      kind: &kind {type: word, help: Always nn.}
      version: &version {type: int, help: Of this record's layout.}
      network: &kept_network {type: any, help: As given.}
      arguments: &kept_arguments {type: list, help: As given.}
      weights: &kept_weights {type: record, help: "Arrays by name, which can be saved as safetensors."}
  fit:
    summary: Train a network on mini-batches.
    checkpoints: true
    inputs:
      x: &x {type: any, help: "One row per sample; a tuple of such arrays for a network of several inputs."}
      y: {type: any, help: "The targets, one row per sample; a tuple for a loss that takes several."}
      loss: {type: function, help: "lambda guess, y, such as nn.mean_squared_error or nn.cross_entropy."}
      network: &network {type: function, several: true, optional: true, help: *network_help}
      arguments: *arguments
      model: {type: record, optional: true, help: "A model to go on training, in place of a network."}
      weights: {type: record, optional: true, help: "Weights to start from. Default: the model's, or random ones."}
      optimizer: {type: word, choices: [adam, sgd], default: adam, help: The rule of each step.}
      learning_rate: {type: float, optional: true, min: 0, help: "Default: 0.001 for adam, and 0.01 for sgd."}
      schedule:
        type: function
        optional: true
        help: "Multiplies the learning rate: lambda done, where done is the share of this fit's steps, from 0 to 1."
      momentum: {type: float, optional: true, min: 0, max: 1, help: "Default: 0.9 for adam (beta1), and 0 for sgd."}
      beta2: {type: float, default: 0.999, min: 0, max: 1, help: The decay of adam's mean of squared gradients.}
      epsilon: {type: float, default: 0.00000001, min: 0, help: Added to the root of that mean.}
      weight_decay: {type: float, default: 0, min: 0, help: Each step shrinks every weight by this times the rate.}
      clip_norm: {type: float, optional: true, min: 0, help: A gradient whose norm is larger is scaled down to this.}
      batch: {type: int, default: 32, min: 1, help: Samples for each step.}
      epochs: {type: int, default: 10, min: 1, help: Passes over the samples.}
      shuffle: {type: bool, default: true, help: Whether each epoch takes the samples in a new order.}
    outputs:
      kind: *kind
      version: *version
      network: *kept_network
      arguments: *kept_arguments
      weights: *kept_weights
      optimizer: {type: record, help: "Its name, steps and memory, from which a later fit goes on."}
      history: {type: array, help: The mean loss in each epoch of this fit.}
      iterations: {type: int, help: The steps of this fit.}
  predict:
    summary: Apply a network, with no dropout.
    inputs:
      x: *x
      model: {type: record, optional: true, help: From nn.fit or nn.build.}
      network: *network
      arguments: *arguments
      weights: {type: record, optional: true, help: "The network's weights. Default: the model's."}
      batch: {type: int, default: 256, min: 1, help: Samples at a time.}
    outputs:
      y: {type: any, help: "What the network gives, with one row per sample."}

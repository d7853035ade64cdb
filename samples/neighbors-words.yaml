# King is to man as what is to woman? For real vectors, name a GloVe or word2vec text file as the path.
kiln: 1
steps:
  model:
    neighbors.load_vectors: {path: data/words.vec}
  analogy:
    neighbors.most_similar: {model: model, positive: [king, woman], negative: man, k: 3}
  like_puppy:
    neighbors.most_similar: {model: model, positive: puppy, k: 3}
print: [analogy, like_puppy]

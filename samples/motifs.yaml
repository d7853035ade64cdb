# Finds a transcription factor's binding sites in promoters, on both strands. The planted ones gather near base 310.
kiln: 1
params:
  dna: data/promoters.fa
  share: 0.8                 # of the way from the worst score to the best
steps:
  counts: |                  # of A, C, G and T at each place in 40 known sites: TGACTCAGCA
    array([[4, 2, 3, 31], [1, 1, 37, 1], [38, 0, 1, 1], [1, 30, 8, 1], [1, 1, 0, 38],
           [2, 36, 1, 1], [37, 1, 1, 1], [3, 5, 28, 4], [4, 29, 3, 4], [24, 5, 6, 5]])
  matrix: motifs.log_odds(counts)
  sites:
    motifs.hits: {sequences: dna, matrix: matrix, threshold: "motifs.relative_score(matrix, share)"}
  best:
    motifs.scan: {sequences: dna, matrix: matrix}
  found: len(sites.score)
  top_score: max(best.score)
  map:
    plot.scatter:
      x: sites.position
      y: sites.score
      color: sites.strand
      labels: [reverse, forward]
      title: Binding sites
      xlabel: position in the promoter
      ylabel: score, bits
print: [found, top_score]
save:
  sites.csv: sites
  sites.png: map

kiln-plugin: 1
name: motifs
version: 0.1.0
summary: Scans DNA with a position-specific scoring matrix
library: kiln_motifs
functions: functions.kiln
formats:
  .fasta: &fasta {load: read}
  .fa: *fasta
  .fas: *fasta
  .fna: *fasta
ops:
  read:
    summary: Read a FASTA file of DNA or RNA.
    inputs:
      path: {type: path, help: The file.}
    outputs:
      bases: {type: array, help: "The sequences, end to end, as uint8: 0 to 3 for A, C, G and T, and 4 for unknown."}
      starts: {type: array, help: "Where each sequence starts in bases, and then where the last ends."}
      names: {type: array, help: The first word of each header.}
  scan:
    summary: Score the window that starts at each base, and keep the better strand.
    inputs:
      sequences: &sequences
        type: any
        help: "A FASTA file's record, a text, a column of texts, or a vector of bases from 0 to 4."
      matrix: &matrix {type: array, help: "A row for each place in the motif, of the scores of A, C, G and T."}
      strands: &strands {type: word, choices: [both, forward, reverse], default: both, help: Which to score.}
      unknown: &unknown
        type: word
        choices: [skip, worst, mean, zero]
        default: skip
        help: "What N scores: skip gives its windows no score, and worst and mean are of the matrix's row."
    outputs:
      score: {type: array, help: "One for each base; -inf where the window is skipped or passes its sequence's end."}
      strand: {type: array, help: "1 for forward, which wins a tie, -1 for reverse, and 0 where the score is -inf."}
  hits:
    summary: List the windows that reach a threshold, on each strand.
    inputs:
      sequences: *sequences
      matrix: *matrix
      threshold: {type: float, help: The least score.}
      strands: *strands
      unknown: *unknown
      max_hits: {type: int, default: 10000000, min: 1, help: Finding more is an error.}
    outputs:
      name: {type: array, optional: true, help: "The sequence's name, if it has one."}
      sequence: {type: array, help: "Its number, from 0."}
      position: {type: array, help: "Of the window's first base on the forward strand, from 0 in its sequence."}
      strand: {type: array, help: "1 for forward, and -1 for reverse."}
      score: {type: array, help: The sum of the matrix's entries.}
      site: {type: array, help: "The window's letters, as its strand reads."}

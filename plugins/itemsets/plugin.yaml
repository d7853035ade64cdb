kiln-plugin: 1
name: itemsets
version: 0.1.0
summary: Frequent itemsets by Apriori, and association rules
library: kiln_itemsets
formats:
  .basket: {load: read}
  .dat: {load: read}
ops:
  read:
    summary: Read a text file with a transaction on each line.
    inputs:
      path: {type: path, help: The file.}
      delimiter:
        type: word
        optional: true
        help: "One character, tab or space. Default: the comma, semicolon or tab that the file has, or else space."
      skip: {type: int, optional: true, min: 0, help: Lines to leave out at the top.}
      layout:
        type: word
        choices: [baskets, pairs]
        default: baskets
        help: "With pairs, each line has a transaction's name and one of its items."
    outputs:
      baskets: {type: array, help: "A CSR matrix of ones, with a row for each transaction and a column for each item."}
      names: &names {type: array, help: The items' names.}
  apriori:
    summary: Find every set of items that enough transactions hold.
    inputs:
      transactions:
        type: any
        help: "What `read` gives, a list of lists of items, or a dense or CSR matrix of 0 and 1 with a row for each."
      names: {type: array, optional: true, help: "For a matrix, a text for each column. Default: its number."}
      min_support: {type: float, default: 0.1, min: 0, max: 1, help: The least share of the transactions.}
      max_len: {type: int, optional: true, min: 1, help: "The most items in a set. Default: any number."}
      max_itemsets: {type: int, default: 1000000, min: 1, max: 1000000000, help: Finding more is an error.}
    outputs:
      kind: {type: word, help: Always itemsets.apriori.}
      version: {type: int, help: Of this record's layout.}
      table: {type: record, help: "The columns itemset, length, count and support; shorter sets come first."}
      members: {type: array, help: "A row for each itemset: its items' numbers, rising, and then -1."}
      names: *names
      transactions: {type: int, help: How many there were.}
  rules:
    summary: List the rules "antecedent implies consequent" among frequent itemsets, by falling lift.
    inputs:
      model: {type: record, help: What `apriori` gave.}
      min_confidence: {type: float, default: 0.8, min: 0, max: 1, help: The least confidence.}
      min_lift: {type: float, default: 0, min: 0, help: The least lift.}
      max_rules: {type: int, default: 1000000, min: 1, help: More that reach min_confidence are an error.}
    outputs:
      antecedent: {type: array, help: "The items A, as text."}
      consequent: {type: array, help: "The items C, as text."}
      support: {type: array, help: "P(A and C)."}
      confidence: {type: array, help: "P(C | A)."}
      lift: {type: array, help: "P(C | A) / P(C)."}
      leverage: {type: array, help: "P(A and C) - P(A) P(C)."}
      conviction: {type: array, help: "P(not C) / P(not C | A)."}
      antecedent_row: {type: array, help: Of A in the model's table and members.}
      consequent_row: {type: array, help: Of C.}

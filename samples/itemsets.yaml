# Finds what shoppers buy together, and the rules that follow.
kiln: 1
params:
  shopping: data/groceries.basket
  min_support: 0.03
  min_confidence: 0.6
steps:
  model:
    itemsets.apriori: {transactions: shopping, min_support: min_support}
  rules:
    itemsets.rules: {model: model, min_confidence: min_confidence}
  itemsets_by_length: bincount(model.table.length)[1:]
  strongest: "{'if': rules.antecedent[:3], 'then': rules.consequent[:3], 'lift': rules.lift[:3]}"
  chart:
    plot.scatter:
      x: rules.support
      y: rules.confidence
      color: rules.lift
      colorlabel: lift
      title: Association rules
      xlabel: support
      ylabel: confidence
print: [itemsets_by_length, strongest]
save:
  itemsets.csv: model.table
  rules.csv: rules
  rules.png: chart

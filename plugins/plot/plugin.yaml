kiln-plugin: 1
name: plot
version: 0.1.0
summary: Figures, to save as .png or to see in a report
library: kiln_plot
ops:
  line:
    summary: Join points with lines.
    inputs:
      y: {type: array, help: "A vector, or a column for each series."}
      x: {type: array, optional: true, help: "A vector, or of y's shape; by default 0, 1, 2 and so on."}
      labels: &labels {type: word, several: true, optional: true, help: A name for each series.}
      xlog: &log {type: bool, default: false, help: A logarithmic scale.}
      ylog: *log
      title: &title {type: word, optional: true, help: Above the figure.}
      xlabel: &xlabel {type: word, optional: true, help: Below it.}
      ylabel: &ylabel {type: word, optional: true, help: To its left.}
      width: &width {type: int, default: 800, min: 200, max: 8192, help: In pixels.}
      height: &height {type: int, default: 500, min: 150, max: 8192, help: In pixels.}
    outputs: &figure
      kind: {type: word, help: Always figure.}
      version: {type: int, help: Of this record's layout.}
      title: {type: word, help: As given.}
      image: {type: array, help: "Height x width x 3, of uint8."}
  scatter:
    summary: Draw a dot for each point.
    inputs:
      x: {type: array, help: A vector.}
      y: {type: array, help: "A vector, or a column for each series."}
      color: {type: array, optional: true, help: "A number, a class or a text for each point."}
      labels: *labels
      colormap: &colormap {type: word, choices: [heat, gray, signed], default: heat, help: The colours of numbers.}
      limits: &limits {type: array, optional: true, help: The numbers at the two ends of the colours.}
      colorlog: *log
      colorlabel: &colorlabel {type: word, optional: true, help: What the colours mean.}
      xlog: *log
      ylog: *log
      title: *title
      xlabel: *xlabel
      ylabel: *ylabel
      width: *width
      height: *height
    outputs: *figure
  histogram:
    summary: Count values in bins.
    inputs:
      x: {type: array, help: "A vector, or a column for each series."}
      bins: {type: int, optional: true, min: 1, max: 10000, help: How many; by default they suit the data.}
      range: {type: array, optional: true, help: The lowest and highest value to count.}
      labels: *labels
      xlog: *log
      ylog: *log
      title: *title
      xlabel: *xlabel
      ylabel: *ylabel
      width: *width
      height: *height
    outputs: *figure
  heatmap:
    summary: Show a matrix as colours.
    inputs:
      z: {type: array, help: The matrix.}
      x: {type: array, optional: true, help: A number or a text for each column.}
      y: {type: array, optional: true, help: A number or a text for each row.}
      colormap: *colormap
      limits: *limits
      colorlog: *log
      colorlabel: *colorlabel
      title: *title
      xlabel: *xlabel
      ylabel: *ylabel
      width: *width
      height: *height
    outputs: *figure
  images:
    summary: Lay pictures out in a grid.
    inputs:
      images: {type: array, help: "Count x height x width, and x 3 for RGB; or one picture."}
      labels: {type: word, several: true, optional: true, help: A caption for each.}
      columns: {type: int, optional: true, min: 1, help: "By default, those that show the pictures largest."}
      separate: {type: bool, default: false, help: Give each picture limits of its own.}
      colormap: {type: word, choices: [heat, gray, signed], default: gray, help: The colours of numbers.}
      limits: *limits
      colorlog: *log
      colorlabel: *colorlabel
      title: *title
      xlabel: *xlabel
      ylabel: *ylabel
      width: *width
      height: {type: int, optional: true, min: 150, max: 8192, help: "In pixels; by default, what the grid needs."}
    outputs: *figure

"""Raw results as Markdown tables and a chart."""
